version: "2"

run:
  timeout: 15m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - lll
    - makezero
    - mirror
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        shared:
          files: ["${base-path}/pkg/**", "${base-path}/internal/**"]
          deny:
            - {pkg: example.com/linkerd/cli, desc: "imports point from cli to shared code, never back"}
            - {pkg: example.com/linkerd/controller, desc: "imports point from controller to shared code, never back"}
        library:
          files: ["${base-path}/pkg/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: "commands belong in cli or controller"}
        product:
          files: ["!$test", "!${base-path}/test/**"]
          deny:
            - {pkg: example.com/linkerd/test, desc: "only tests use the harness"}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - {pattern: '^(os\.Exit|log\.Fatal.*)$', msg: "return an error; only main exits"}
        - {pattern: '^(fmt\.Print.*|print|println)$', msg: "write to the stream that the caller gave"}
    gocognit:
      min-complexity: 30
    lll:
      line-length: 160
      tab-width: 1
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: file-length-limit
          arguments: [{max: 500, skipComments: true, skipBlankLines: true}]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
          arguments: [[], [], [{skipPackageNameChecks: true}]]
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      - {path: '(^|/)main\.go$|_test\.go$', linters: [forbidigo], text: 'os\.Exit'}
      # Examples print, and a table of subtests reads simply however it scores.
      - {path: '_test\.go$', linters: [forbidigo], text: 'fmt\.Print'}
      - {path: '_test\.go$', linters: [gocognit, unparam]}
      # Only pkg/ and the harness have readers who see no more than the documentation.
      - {path-except: '^(pkg|test/harness)/', linters: [revive], text: '^exported:'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [example.com/linkerd]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
