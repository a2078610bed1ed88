version: "2"

run:
  timeout: 20m

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/joiner-autoscaler/joiner]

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
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  exclusions:
    generated: strict
    presets: [std-error-handling]
  settings:
    modernize:
      disable: [omitzero] # the tags of API types decide what controller-gen marks as required
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods, disableChecksOnConstants]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
    # Imports point one way, from the top of this list to the bottom:
    #
    #   cli, demo
    #   operator
    #   controller
    #   the clients: state, reconciling, and the packages that write for one feature
    #   analysis, manifest, nodeclaim, provisioning, disruption/engine
    #   snapshot; provider, extension, events, metrics
    #   disruption, rollout, hold, nodepool, booking
    #   kube, offerings
    #   planner, api, sdk, backoff, enumflag
    #
    # A file must pass every rule that selects it. Within a rule, the longest matching prefix decides.
    # depguard misses matches if one entry of a list is a prefix of another, so avoid that.
    depguard:
      rules:
        api:
          list-mode: lax
          files: ["**/api/**", "!$test"]
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: the API types stand alone}
        sdk:
          list-mode: strict
          files: ["**/sdk/**", "!$test"]
          allow:
            - $gostd
            - github.com/joiner-autoscaler/joiner/sdk
        helpers:
          list-mode: lax
          files: ["**/internal/backoff/**", "**/internal/enumflag/**", "**/internal/analysis/display/**", "!$test"]
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner, desc: these helpers stand alone}
        planner:
          list-mode: lax
          files: ["**/internal/planner/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/planner
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner, desc: the planner knows only its Snapshot}
            - {pkg: k8s.io/client-go, desc: the planner has no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: the planner has no client}
            - {pkg: github.com/prometheus, desc: the planner has no metrics}
            - {pkg: log, desc: the planner does not log}
        kubernetes-rules:
          list-mode: lax
          files: ["**/internal/kube/**", "**/internal/offerings/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/planner
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: imports point down}
            - {pkg: sigs.k8s.io/controller-runtime, desc: rules have no client}
        feature-rules:
          list-mode: lax
          files:
            - "**/internal/booking/**"
            - "**/internal/commitment/**"
            - "**/internal/device/**"
            - "**/internal/disruption/**"
            - "**/internal/hold/**"
            - "**/internal/nodepool/**"
            - "**/internal/rollout/**"
            - "!**/internal/disruption/engine/**"
            - "!**/internal/disruption/eviction/**"
            - "!**/internal/hold/holdclient/**"
            - "!**/internal/nodepool/teamindex/**"
            - "!**/internal/rollout/revisionclient/**"
            - "!$test"
          allow:
            - github.com/joiner-autoscaler/joiner/internal/backoff
            - github.com/joiner-autoscaler/joiner/internal/booking
            - github.com/joiner-autoscaler/joiner/internal/commitment
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/disruption
            - github.com/joiner-autoscaler/joiner/internal/hold
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/nodepool
            - github.com/joiner-autoscaler/joiner/internal/offerings
            - github.com/joiner-autoscaler/joiner/internal/planner
            - github.com/joiner-autoscaler/joiner/internal/rollout
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: imports point down}
            - {pkg: sigs.k8s.io/controller-runtime, desc: rules have no client}
        snapshot:
          list-mode: lax
          files: ["**/internal/snapshot/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/booking
            - github.com/joiner-autoscaler/joiner/internal/commitment
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/disruption
            - github.com/joiner-autoscaler/joiner/internal/hold
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/nodepool
            - github.com/joiner-autoscaler/joiner/internal/offerings
            - github.com/joiner-autoscaler/joiner/internal/planner
            - github.com/joiner-autoscaler/joiner/internal/rollout
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: imports point down}
            - {pkg: sigs.k8s.io/controller-runtime, desc: a snapshot depends only on objects}
        services:
          list-mode: lax
          files:
            - "**/internal/events/**"
            - "**/internal/extension/**"
            - "**/internal/metrics/**"
            - "**/internal/provider/**"
            - "!**/*test/*.go"
            - "!$test"
          allow:
            - github.com/joiner-autoscaler/joiner/internal/backoff
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/events
            - github.com/joiner-autoscaler/joiner/internal/extension
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/metrics
            - github.com/joiner-autoscaler/joiner/internal/nodepool
            - github.com/joiner-autoscaler/joiner/internal/offerings
            - github.com/joiner-autoscaler/joiner/internal/planner
            - github.com/joiner-autoscaler/joiner/internal/provider
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: imports point down}
        decisions:
          list-mode: lax
          files: ["**/internal/disruption/engine/**", "**/internal/nodeclaim/*.go", "**/internal/provisioning/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/backoff
            - github.com/joiner-autoscaler/joiner/internal/booking
            - github.com/joiner-autoscaler/joiner/internal/commitment
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/disruption
            - github.com/joiner-autoscaler/joiner/internal/extension
            - github.com/joiner-autoscaler/joiner/internal/hold
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/nodeclaim
            - github.com/joiner-autoscaler/joiner/internal/nodepool
            - github.com/joiner-autoscaler/joiner/internal/offerings
            - github.com/joiner-autoscaler/joiner/internal/planner
            - github.com/joiner-autoscaler/joiner/internal/rollout
            - github.com/joiner-autoscaler/joiner/internal/snapshot
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: imports point down}
        manifest:
          list-mode: lax
          files: ["**/internal/manifest/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/manifest
            - github.com/joiner-autoscaler/joiner/internal/nodepool
            - github.com/joiner-autoscaler/joiner/internal/offerings
            - github.com/joiner-autoscaler/joiner/internal/planner
            - github.com/joiner-autoscaler/joiner/internal/snapshot
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: imports point down}
        analysis:
          list-mode: lax
          files: ["**/internal/analysis/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/analysis
            - github.com/joiner-autoscaler/joiner/internal/booking
            - github.com/joiner-autoscaler/joiner/internal/commitment
            - github.com/joiner-autoscaler/joiner/internal/device
            - github.com/joiner-autoscaler/joiner/internal/disruption
            - github.com/joiner-autoscaler/joiner/internal/events/eventkeys
            - github.com/joiner-autoscaler/joiner/internal/extension
            - github.com/joiner-autoscaler/joiner/internal/hold
            - github.com/joiner-autoscaler/joiner/internal/kube
            - github.com/joiner-autoscaler/joiner/internal/manifest
            - github.com/joiner-autoscaler/joiner/internal/nodeclaim
            - github.com/joiner-autoscaler/joiner/internal/nodepool
            - github.com/joiner-autoscaler/joiner/internal/offerings
            - github.com/joiner-autoscaler/joiner/internal/planner
            - github.com/joiner-autoscaler/joiner/internal/provider/offer
            - github.com/joiner-autoscaler/joiner/internal/provisioning
            - github.com/joiner-autoscaler/joiner/internal/rollout
            - github.com/joiner-autoscaler/joiner/internal/snapshot
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal, desc: analysis also works on files}
            - {pkg: sigs.k8s.io/controller-runtime, desc: analysis also works on files}
        clients:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!**/internal/controller/**"
            - "!**/internal/operator/**"
            - "!**/internal/cli/*.go"
            - "!**/internal/state/**"
            - "!**/internal/reconciling/**"
            - "!**/internal/disruption/eviction/**"
            - "!**/internal/hold/holdclient/**"
            - "!**/internal/nodeclaim/claimclient/**"
            - "!**/internal/nodepool/teamindex/**"
            - "!**/internal/rollout/revisionclient/**"
            - "!$test"
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal/state, desc: only controllers use the clients}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/reconciling, desc: only controllers use the clients}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/disruption/eviction, desc: only controllers use the clients}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/hold/holdclient, desc: only controllers use the clients}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient, desc: only controllers use the clients}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/nodepool/teamindex, desc: only controllers use the clients}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient, desc: only controllers use the clients}
        controllers:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/operator/**", "!$test"]
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal/controller, desc: only the operator imports a controller}
        commands:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/demo/**", "!$test"]
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal/cli, desc: imports point down}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/demo, desc: imports point down}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/operator, desc: imports point down}
        any-provider:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/demo/**", "!**/internal/provider/**", "!$test"]
          allow:
            - github.com/joiner-autoscaler/joiner/internal/provider/offer # what all providers share
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal/provider/, desc: only the commands name a provider}
        test-support:
          list-mode: lax
          files: ["$all", "!**/test/**", "!**/bench/**", "!**/*test/*.go", "!$test"]
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/bench, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/test, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/sdk/sdktest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/kube/kubetest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/provider/clusterapi/capitest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/provider/remote/remotetest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/sandbox/prometheustest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/sandbox/tooltest, desc: for tests only}
            - {pkg: github.com/joiner-autoscaler/joiner/internal/state/statetest, desc: for tests only}
        sandbox:
          list-mode: lax
          files: ["$all", "!**/test/**", "!**/bench/**", "!**/*test/*.go", "!**/internal/demo/**", "!**/internal/sandbox/**", "!$test"]
          deny:
            - {pkg: github.com/joiner-autoscaler/joiner/internal/sandbox, desc: only tests and the demo start a control plane}
        product:
          list-mode: lax
          files: ["$all", "!**/bench/peer/**"]
          deny:
            - {pkg: sigs.k8s.io/karpenter, desc: only the benchmark's peer calls Karpenter}
            - {pkg: github.com/aws/karpenter-provider-aws, desc: only the benchmark's peer calls Karpenter}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: tests use a real control plane}
