version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, misspell, nolintlint, unconvert, wastedassign]
  settings:
    misspell:
      mode: restricted
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
