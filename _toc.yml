format: jb-book
root: index
parts:
  - caption: The setting
    chapters:
      - file: chapters/model
      - file: notation
      - file: explorer
  - caption: The paper's four claims
    chapters:
      - file: chapters/erm_asymptotics
      - file: chapters/factorization_bias
      - file: chapters/spectrum_generalization
      - file: chapters/emergence_scaling
  - caption: Beyond the paper
    chapters:
      - file: chapters/limits_of_the_theory
      - file: chapters/losses_and_masks
      - file: chapters/realistic_heads
      - file: chapters/training_time
      - file: chapters/real_transformers
      - file: closing
  - caption: Appendix
    chapters:
      - file: chapters/several_heads
  - caption: Use it
    chapters:
      - file: reproduce
      - file: library
      - file: theories
      - file: your_data
      - file: own_loop
      - file: own_loss
      - file: your_spectrum
      - file: inspect
      - file: store
  - caption: Reference
    chapters:
      - file: evidence
      - file: glossary
      - file: methods
      - file: benchmarks
      - file: api
      - file: contributing
      - file: references
      - file: build
