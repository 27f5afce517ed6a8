# promtool test rules deploy/alerts_test.yaml
rule_files: [helm/sexton/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a restart is quiet, and so is another job
    interval: 1m
    input_series:
      - {series: 'up{job="sexton", instance="a"}', values: 0x10}
      - {series: 'up{job="sexton", instance="b"}', values: 1 0 0 1x7}
      - {series: 'up{job="other", instance="c"}', values: 0x10}
    alert_rule_test:
      - {alertname: SextonProcessDown, eval_time: 2m, exp_alerts: []}
      - alertname: SextonProcessDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: sexton, instance: a}
            exp_annotations:
              summary: Sexton at a is down, or has not reached its bus.
              description: Its log names the cause.

  - name: a problem that lasts
    interval: 1m
    input_series:
      - {series: 'sexton_problems{instance="a"}', values: 2x20}
      - {series: 'sexton_problems{instance="b"}', values: 1x5 0x15}
    alert_rule_test:
      - {alertname: SextonProcessNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: SextonProcessNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Sexton at a cannot do all of its work.
              description: Its /readyz names each problem.

  - name: one api is enough
    interval: 1m
    input_series:
      - {series: 'sexton_hub_up{hub="eu", instance="a"}', values: 1 stale}
      - {series: 'sexton_hub_up{hub="eu", instance="b"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: SextonNotReporting, eval_time: 10m, exp_alerts: []}
      - alertname: SextonNotReporting
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Sexton api reports, so the alerts on hubs and tasks cannot fire.
              description: Check the api, its bus, and that Prometheus scrapes it.

  - name: two replicas of the api give one alert for a hub
    interval: 1m
    input_series:
      - {series: 'sexton_hub_up{hub="eu", instance="a"}', values: 0x10 1}
      - {series: 'sexton_hub_up{hub="eu", instance="b"}', values: 0x10 1}
      - {series: 'sexton_hub_up{hub="us", instance="a"}', values: 1x11}
    alert_rule_test:
      - {alertname: SextonHubDown, eval_time: 4m, exp_alerts: []}
      - alertname: SextonHubDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, hub: eu}
            exp_annotations:
              summary: No watcher follows the hub eu, so deletions there wait.
              description: Run "sexton status" for the cause.
      - {alertname: SextonHubDown, eval_time: 11m, exp_alerts: []}

  - name: a rollout is quiet, and a missing worker is not
    interval: 1m
    input_series:
      - {series: 'sexton_hub_faults{hub="eu", instance="a"}', values: 1x15 0}
      - {series: 'sexton_hub_faults{hub="eu", instance="b"}', values: 1x15 0}
      - {series: 'sexton_hub_faults{hub="us", instance="a"}', values: 2x3 0x13}
    alert_rule_test:
      - {alertname: SextonHubFailing, eval_time: 9m, exp_alerts: []}
      - alertname: SextonHubFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, hub: eu}
            exp_annotations:
              summary: A part, a worker or a rule does not work on the hub eu.
              description: Run "sexton status" for what has stopped, and why.
      - {alertname: SextonHubFailing, eval_time: 16m, exp_alerts: []}

  - name: a killed replica is forgotten, and a second installation is not
    interval: 1m
    input_series:
      - {series: 'sexton_hub_warnings{hub="eu"}', values: 1x20}
      - {series: 'sexton_hub_warnings{hub="us"}', values: 1x5 0x15}
    alert_rule_test:
      - {alertname: SextonHubWarning, eval_time: 14m, exp_alerts: []}
      - alertname: SextonHubWarning
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu}
            exp_annotations:
              summary: Something on the hub eu needs a look, such as a second installation or a missing right.
              description: Run "sexton status" to see what.

  - name: a removed hub, until it is back
    interval: 1m
    input_series:
      - {series: 'sexton_removed_hub_tasks{hub="eu"}', values: 3x20 stale}
    alert_rule_test:
      - {alertname: SextonHubRemovedWithWork, eval_time: 14m, exp_alerts: []}
      - alertname: SextonHubRemovedWithWork
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu}
            exp_annotations:
              summary: The hub eu is not configured any more, and has unfinished tasks.
              description: Put it back in the configuration, then let its tasks end or skip them.
      - {alertname: SextonHubRemovedWithWork, eval_time: 22m, exp_alerts: []}

  - name: a tokens file that stays broken
    interval: 1m
    input_series:
      - {series: 'sexton_tokens_stale{instance="a"}', values: 1x10 0}
    alert_rule_test:
      - {alertname: SextonTokensStale, eval_time: 4m, exp_alerts: []}
      - alertname: SextonTokensStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The api at a cannot load its tokens file, so a revoked token may still work.
              description: Its log names the mistake.
      - {alertname: SextonTokensStale, eval_time: 11m, exp_alerts: []}

  - name: a configuration that is not in force
    interval: 1m
    input_series:
      - {series: 'sexton_config_stale{instance="a"}', values: 1x10 0}
    alert_rule_test:
      - {alertname: SextonConfigStale, eval_time: 4m, exp_alerts: []}
      - alertname: SextonConfigStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The part at a does not run on its configuration file as it is now.
              description: Run "sexton status" for the mistake, or for the keys that need a restart.
      - {alertname: SextonConfigStale, eval_time: 11m, exp_alerts: []}

  - name: a burst that drains is not lag
    interval: 1m
    input_series:
      - {series: 'sexton_consumer_lag{hub="eu", worker="gc", stream="log"}', values: 500x20}
      - {series: 'sexton_consumer_lag{hub="us", worker="gc", stream="log"}', values: 9000-1500x6 0x14}
    alert_rule_test:
      - {alertname: SextonWorkerBehind, eval_time: 9m, exp_alerts: []}
      - alertname: SextonWorkerBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu, worker: gc}
            exp_annotations:
              summary: The gc worker is behind with the events of eu.
              description: Read its log, and add replicas if it is only slow.

  - name: the first dead letter counts, as does a later one
    interval: 1m
    input_series:
      - {series: 'sexton_dead_letters_total{hub="eu"}', values: _x5 1x100 2x10}
    alert_rule_test:
      - alertname: SextonDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu}
            exp_annotations:
              summary: An unreadable message for eu was set aside in the last hour.
              description: The worker's log gives its stream, its sequence and the error.
      - {alertname: SextonDeadLetters, eval_time: 90m, exp_alerts: []}
      - alertname: SextonDeadLetters
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu}
            exp_annotations:
              summary: An unreadable message for eu was set aside in the last hour.
              description: The worker's log gives its stream, its sequence and the error.

  - name: a dry run's dead task pages nobody
    interval: 1m
    input_series:
      - {series: 'sexton_tasks{hub="eu", rule="ocm", state="dead", dry_run="false", instance="a"}', values: 0 0 1x5}
      - {series: 'sexton_tasks{hub="eu", rule="ocm", state="dead", dry_run="false", instance="b"}', values: 0 0 1x5}
      - {series: 'sexton_tasks{hub="eu", rule="trial", state="dead", dry_run="true", instance="a"}', values: 1x7}
    alert_rule_test:
      - {alertname: SextonTasksDead, eval_time: 1m, exp_alerts: []}
      - alertname: SextonTasksDead
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, hub: eu, rule: ocm}
            exp_annotations:
              summary: The rule ocm has given up on tasks on eu.
              description: See "sexton tasks --state dead", remove the cause, then "sexton retry".

  - name: stuck until it is unblocked
    interval: 1m
    input_series:
      - {series: 'sexton_tasks_stuck{hub="eu", rule="ocm"}', values: 3x10 0}
    alert_rule_test:
      - {alertname: SextonTasksStuck, eval_time: 4m, exp_alerts: []}
      - alertname: SextonTasksStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu, rule: ocm}
            exp_annotations:
              summary: Tasks of ocm on eu have waited or failed for longer than stuckAfter, or their owners still hang.
              description: Run "sexton why" on the owner to see what blocks it.
      - {alertname: SextonTasksStuck, eval_time: 11m, exp_alerts: []}

  - name: what a brake holds is left to the brake's alert
    interval: 1m
    input_series:
      - {series: 'sexton_tasks{hub="eu", rule="ocm", state="held", dry_run="false", instance="a"}', values: 1x40}
      - {series: 'sexton_paused{hub="eu", rule="ocm"}', values: 0x40}
      - {series: 'sexton_tasks{hub="eu", rule="paused", state="held", dry_run="false", instance="a"}', values: 1x40}
      - {series: 'sexton_paused{hub="eu", rule="paused"}', values: 1x40}
      - {series: 'sexton_tasks{hub="eu", rule="tripped", state="held", dry_run="false", instance="a"}', values: 1x40}
      - {series: 'sexton_breaker_open{hub="eu", rule="tripped"}', values: 1x40}
    alert_rule_test:
      - {alertname: SextonTasksHeld, eval_time: 29m, exp_alerts: []}
      - alertname: SextonTasksHeld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu, rule: ocm}
            exp_annotations:
              summary: Tasks of ocm on eu need a person.
              description: See "sexton tasks --state held" for the reasons.

  - name: a retry that succeeds is quiet
    interval: 1m
    input_series:
      - {series: 'sexton_tasks{hub="eu", rule="ocm", state="retrying", dry_run="false", instance="a"}', values: 1x40}
      - {series: 'sexton_tasks{hub="eu", rule="brief", state="retrying", dry_run="false", instance="a"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: SextonTasksFailing, eval_time: 29m, exp_alerts: []}
      - alertname: SextonTasksFailing
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu, rule: ocm}
            exp_annotations:
              summary: Tasks of ocm on eu keep failing.
              description: See "sexton tasks --state retrying" for the errors.

  - name: tasks that no worker takes
    interval: 1m
    input_series:
      - {series: 'sexton_tasks{hub="eu", rule="ocm", state="pending", dry_run="false", instance="a"}', values: 4x20}
      - {series: 'sexton_tasks{hub="eu", rule="other", state="waiting", dry_run="false", instance="a"}', values: 4x20}
    alert_rule_test:
      - {alertname: SextonTasksNotStarting, eval_time: 14m, exp_alerts: []}
      - alertname: SextonTasksNotStarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu, rule: ocm}
            exp_annotations:
              summary: Tasks of ocm on eu are not being tried.
              description: Check that the rule's worker runs, with a configuration that has the rule.

  - name: an open breaker fires at once
    interval: 1m
    input_series:
      - {series: 'sexton_breaker_open{hub="eu", rule="ocm"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: SextonBreakerOpen, eval_time: 0m, exp_alerts: []}
      - alertname: SextonBreakerOpen
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, hub: eu, rule: ocm}
            exp_annotations:
              summary: The breaker of ocm on eu is open, so new cleanups are held.
              description: Check that the deletions were meant, then "sexton approve" and "sexton resume".
      - {alertname: SextonBreakerOpen, eval_time: 2m, exp_alerts: []}

  - name: a forgotten pause
    interval: 1m
    input_series:
      - {series: 'sexton_paused{hub="eu", rule="ocm"}', values: 1x250}
    alert_rule_test:
      - {alertname: SextonPausedForLong, eval_time: 3h, exp_alerts: []}
      - alertname: SextonPausedForLong
        eval_time: 4h1m
        exp_alerts:
          - exp_labels: {severity: warning, hub: eu, rule: ocm}
            exp_annotations:
              summary: The rule ocm has been paused on eu for four hours.
              description: A pause never expires. "sexton status" says who set it, and "sexton resume" ends it.

  - name: a log that fills up gives one alert of each kind for all processes
    interval: 1m
    input_series:
      - {series: 'sexton_log_usage_ratio{instance="a"}', values: 0.7x9 0.85x9 1 0.995 1 0.1}
      - {series: 'sexton_log_usage_ratio{instance="b"}', values: 0.7x9 0.85x9 1 0.995 1 0.1}
    alert_rule_test:
      - {alertname: SextonLogFilling, eval_time: 14m, exp_alerts: []}
      - alertname: SextonLogFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The event log is 85% full, and cleanups stop when it is full.
              description: Raise bus.maxLogSize or shorten bus.retention, and restart.
      - {alertname: SextonLogFull, eval_time: 19m, exp_alerts: []}
      - alertname: SextonLogFull
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The event log is full, so cleanups wait.
              description: Raise bus.maxLogSize or shorten bus.retention, and restart.
      - {alertname: SextonLogFull, eval_time: 23m, exp_alerts: []}

  - name: one bucket fills up
    interval: 1m
    input_series:
      - {series: 'sexton_bucket_usage_ratio{bucket="sexton-tasks", instance="a"}', values: 0.9x10}
      - {series: 'sexton_bucket_usage_ratio{bucket="sexton-state", instance="a"}', values: 0.1x10}
    alert_rule_test:
      - alertname: SextonBucketFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, bucket: sexton-tasks}
            exp_annotations:
              summary: The bucket sexton-tasks is 90% full.
              description: Shorten bus.retention, or share the hubs among more Sextons.
