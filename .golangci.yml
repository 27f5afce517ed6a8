version: "2"
run:
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - gosec
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        services-stand-alone:
          files: ["**/services/**"]
          list-mode: lax
          allow:
            - github.com/sexton-hq/sexton/services/hypervisor/openstack
            - github.com/sexton-hq/sexton/services/watcher/cleanuprules
            # The api takes the requests that the maintenance worker serves.
            - github.com/sexton-hq/sexton/services/maintenance/requests
          deny:
            - pkg: github.com/sexton-hq/sexton/services
              desc: no service imports another
        internal-knows-no-service:
          files: ["**/internal/**"]
          deny:
            - pkg: github.com/sexton-hq/sexton/services
              desc: only cmd/sexton wires services
        events-is-public:
          files: ["**/events/*.go"]
          deny:
            - pkg: github.com/sexton-hq/sexton/internal
              desc: other modules import the events package
        policy-is-pure-and-the-wire-format-stores-nothing:
          files: ["**/internal/safety/policy/*.go", "**/internal/apiv1/*.go"]
          list-mode: lax
          allow:
            - github.com/sexton-hq/sexton/internal/safety/policy
            - github.com/sexton-hq/sexton/internal/text
          deny:
            - pkg: github.com/sexton-hq/sexton/internal
              desc: take facts, and convert stored types elsewhere
        only-the-bus-speaks-nats:
          files: ["$all", "!**/internal/bus/**", "!**/test/**", "!$test"]
          deny:
            - pkg: github.com/nats-io
              desc: go through internal/bus
        product-uses-no-test-code:
          files: ["$all", "!**/test/**", "!$test"]
          deny:
            - pkg: github.com/sexton-hq/sexton/test
              desc: the lab is for tests
            - pkg: sigs.k8s.io/controller-runtime
              desc: it is here only for envtest
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^hub\.Type\.Writer$
          msg: every change to a hub goes through internal/safety/guard
    revive:
      rules:
        - name: context-as-argument
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
    staticcheck:
      # The defaults, less QF1008: record.Approval.By says more than record.By.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    sloglint:
      static-msg: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^internal/safety/guard/
        linters: [forbidigo]
      # Tests start programs and read files by computed names, and seed their randomness.
      - path: (^test/|_test\.go$)
        linters: [gosec]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sexton-hq/sexton]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
