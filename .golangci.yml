version: "2"
linters:
  enable:
    - copyloopvar
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilerr
    - noctx
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    rules:
      # The constructs' names are public API.
      - linters: [revive]
        text: KarpenterNodeIdentityProps by other packages, and that stutters
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
