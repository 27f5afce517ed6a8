# Every replica of the api reports the same tasks, hubs and brakes, hence max.
groups:
  - name: sexton-processes
    rules:
      - alert: SextonProcessDown
        expr: up{job="sexton"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sexton at {{ $labels.instance }} is down, or has not reached its bus.
          description: Its log names the cause.
      - alert: SextonProcessNotReady
        expr: sexton_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sexton at {{ $labels.instance }} cannot do all of its work.
          description: Its /readyz names each problem.
      - alert: SextonNotReporting
        expr: absent(sexton_hub_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Sexton api reports, so the alerts on hubs and tasks cannot fire.
          description: Check the api, its bus, and that Prometheus scrapes it.
      - alert: SextonHubDown
        expr: max by (hub) (sexton_hub_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No watcher follows the hub {{ $labels.hub }}, so deletions there wait.
          description: Run "sexton status" for the cause.
      - alert: SextonHubFailing
        expr: max by (hub) (sexton_hub_faults) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A part, a worker or a rule does not work on the hub {{ $labels.hub }}.
          description: Run "sexton status" for what has stopped, and why.
      - alert: SextonHubWarning
        expr: max by (hub) (sexton_hub_warnings) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something on the hub {{ $labels.hub }} needs a look, such as a second installation or a missing right.
          description: Run "sexton status" to see what.
      - alert: SextonHubRemovedWithWork
        expr: max by (hub) (sexton_removed_hub_tasks) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub {{ $labels.hub }} is not configured any more, and has unfinished tasks.
          description: Put it back in the configuration, then let its tasks end or skip them.
      - alert: SextonConfigStale
        expr: sexton_config_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The part at {{ $labels.instance }} does not run on its configuration file as it is now.
          description: Run "sexton status" for the mistake, or for the keys that need a restart.
      - alert: SextonTokensStale
        expr: sexton_tokens_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The api at {{ $labels.instance }} cannot load its tokens file, so a revoked token may still work.
          description: Its log names the mistake.
      - alert: SextonWorkerBehind
        expr: min by (hub, worker) (sexton_consumer_lag{stream="log"}) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.worker }} worker is behind with the events of {{ $labels.hub }}.
          description: Read its log, and add replicas if it is only slow.
      - alert: SextonDeadLetters
        # The series begins at 1, which increase does not count.
        expr: |
          sum by (hub) (
            (sexton_dead_letters_total unless sexton_dead_letters_total offset 1h)
            or increase(sexton_dead_letters_total[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: An unreadable message for {{ $labels.hub }} was set aside in the last hour.
          description: The worker's log gives its stream, its sequence and the error.

  - name: sexton-tasks
    rules:
      - alert: SextonTasksDead
        expr: max by (hub, rule) (sexton_tasks{state="dead", dry_run="false"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The rule {{ $labels.rule }} has given up on tasks on {{ $labels.hub }}.
          description: See "sexton tasks --state dead", remove the cause, then "sexton retry".
      - alert: SextonTasksStuck
        expr: max by (hub, rule) (sexton_tasks_stuck) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tasks of {{ $labels.rule }} on {{ $labels.hub }} have waited or failed for longer than stuckAfter, or their owners still hang.
          description: Run "sexton why" on the owner to see what blocks it.
      - alert: SextonTasksHeld
        # A pause or an open breaker holds tasks too, and has its own alert.
        expr: |
          max by (hub, rule) (sexton_tasks{state="held", dry_run="false"}) > 0
          unless on (hub, rule) (sexton_paused == 1 or sexton_breaker_open == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Tasks of {{ $labels.rule }} on {{ $labels.hub }} need a person.
          description: See "sexton tasks --state held" for the reasons.
      - alert: SextonTasksFailing
        expr: max by (hub, rule) (sexton_tasks{state="retrying", dry_run="false"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Tasks of {{ $labels.rule }} on {{ $labels.hub }} keep failing.
          description: See "sexton tasks --state retrying" for the errors.
      - alert: SextonTasksNotStarting
        expr: max by (hub, rule) (sexton_tasks{state="pending", dry_run="false"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tasks of {{ $labels.rule }} on {{ $labels.hub }} are not being tried.
          description: Check that the rule's worker runs, with a configuration that has the rule.

  - name: sexton-brakes
    rules:
      - alert: SextonBreakerOpen
        expr: max by (hub, rule) (sexton_breaker_open) == 1
        labels: {severity: critical}
        annotations:
          summary: The breaker of {{ $labels.rule }} on {{ $labels.hub }} is open, so new cleanups are held.
          description: Check that the deletions were meant, then "sexton approve" and "sexton resume".
      - alert: SextonPausedForLong
        expr: max by (hub, rule) (sexton_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: The rule {{ $labels.rule }} has been paused on {{ $labels.hub }} for four hours.
          description: A pause never expires. "sexton status" says who set it, and "sexton resume" ends it.

  - name: sexton-bus
    rules:
      - alert: SextonLogFilling
        expr: max(sexton_log_usage_ratio) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The event log is {{ $value | humanizePercentage }} full, and cleanups stop when it is full.
          description: Raise bus.maxLogSize or shorten bus.retention, and restart.
      - alert: SextonLogFull
        # Events that expire keep a full log just below 1 for some of the time.
        expr: max(sexton_log_usage_ratio) >= 0.99
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The event log is full, so cleanups wait.
          description: Raise bus.maxLogSize or shorten bus.retention, and restart.
      - alert: SextonBucketFilling
        expr: max by (bucket) (sexton_bucket_usage_ratio) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bucket {{ $labels.bucket }} is {{ $value | humanizePercentage }} full.
          description: Shorten bus.retention, or share the hubs among more Sextons.
