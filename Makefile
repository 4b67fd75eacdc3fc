PYTHON ?= python3
PROFILE ?= standard

BIN := $(CURDIR)/.venv/bin
VENV := .venv/.installed
TEST := _build/test
# The tests run side by side, so each keeps to one thread, and none may download a model.
CONTAINED := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 HF_HUB_OFFLINE=1

.PHONY: book test test-all lint unit chapters test-book site-test bench lock

book: $(VENV)
	"$(BIN)/hdattention" book --profile $(PROFILE)

test: $(VENV)
	$(MAKE) -j2 chapters lint unit

test-all: $(VENV)
	$(MAKE) -j2 test-book lint unit

lint: $(VENV)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

unit: $(VENV)
	$(CONTAINED) "$(BIN)/pytest" -q -n 2 -m "not site"

chapters: $(VENV)
	rm -rf $(TEST)
	$(CONTAINED) "$(BIN)/hdattention" book --profile quick --out $(TEST) --store $(TEST)/store

# nbval reruns the notebooks that readers download, and computes every number again. It does not
# compare pictures, so those alone are in its store. Workers would only import the library again.
# The tests marked `site` then run each section alone, build from a wheel, and open every page.
test-book: chapters
	cp -R $(TEST)/_build/html/_sources/chapters $(TEST)/downloads
	mkdir $(TEST)/downloads/results && cp -R $(TEST)/store/pictures $(TEST)/downloads/results
	cd $(TEST)/downloads && $(CONTAINED) HDATTENTION_WORKERS=1 "$(BIN)/pytest" -q -n 2 --dist loadfile \
	  --nbval --nbval-current-env --nbval-sanitize-with "$(CURDIR)/tests/book/nbval.cfg" *.ipynb
	$(CONTAINED) HDATTENTION_WORKERS=1 HDATTENTION_SITE=$(TEST)/_build/html \
	  "$(BIN)/pytest" -q -n 2 -m site tests/book

site-test: $(VENV)
	HDATTENTION_SITE=_build/html "$(BIN)/pytest" -q -n 2 -m site tests/book \
	  --ignore tests/book/test_installed.py --ignore tests/book/test_sections.py

bench: $(VENV)
	"$(BIN)/python" benchmarks/run.py

$(VENV): requirements.lock
	@"$(or $(wildcard .venv/bin/python),$(PYTHON))" scripts/install.py
	@touch $@

lock:
	{ echo "# Written by 'make lock' after pip install '.[dev]', on Python 3.11."; \
	  "$(BIN)/python" -m pip list --format=freeze --exclude-editable --exclude pip \
	  | sed 's/+.*//' | grep -Eiv '^(nvidia-|cuda-|triton)'; } > requirements.lock
	touch $(VENV)
