untrained: true
passages: 2
keep: [8]
