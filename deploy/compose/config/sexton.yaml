version: 1
bus:
  url: nats://nats:4222
  maxLogSize: 1Gi
rules:
  - preset: ocm
    # Take this line out once the plans in "sexton tasks" look right.
    dryRun: true
