# Prometheus alert rules. docs/guides/operate.md says what to do about each.
groups:
  - name: hedgerow
    rules:
      - alert: HedgerowAdmissionDown
        expr: absent(hedgerow_ready == 1 and on (job, instance) hedgerow_admission_reviews_total)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica is ready, so writes that a tree depends on are refused.
      - alert: HedgerowNoLeader
        expr: absent(hedgerow_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller is reconciling, so nothing is copied or revoked.
      - alert: HedgerowStalled
        expr: hedgerow_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Work stands still in {{ $labels.instance }}."
      - alert: HedgerowAdmissionFailing
        expr: >-
          sum by (webhook) (rate(hedgerow_admission_reviews_total{verdict="error"}[5m]))
          / sum by (webhook) (rate(hedgerow_admission_reviews_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the reviews at {{ $labels.webhook }} cannot be decided."
      - alert: HedgerowAdmissionOverloaded
        expr: sum by (webhook) (rate(hedgerow_admission_reviews_total{verdict="overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Reviews at {{ $labels.webhook }} are being turned away for lack of room."
      - alert: HedgerowAdmissionSlow
        expr: >-
          histogram_quantile(0.99, sum by (webhook, le) (rate(hedgerow_admission_duration_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the reviews at {{ $labels.webhook }} take more than a second."
      - alert: HedgerowQueueBehind
        expr: max by (queue) (hedgerow_queue_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work in the queue {{ $labels.queue }} has waited for over five minutes."
      - alert: HedgerowWatchStale
        expr: max by (resource) (hedgerow_watch_age_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nothing has been heard of {{ $labels.resource }} for over five minutes."
      - alert: HedgerowApiErrors
        expr: >-
          sum(rate(hedgerow_api_requests_total{code=~"none|401|403|429|5.."}[5m]))
          / sum(rate(hedgerow_api_requests_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of Hedgerow's calls to the API server fail.
      - alert: HedgerowCertificateExpiring
        expr: min by (certificate) (hedgerow_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.certificate }} certificate has less than a week left."
      - alert: HedgerowNamespacesHalted
        expr: max by (Reason) (hnc_namespace_conditions{Condition="ActivitiesHalted"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Namespaces are halted: {{ $labels.Reason }}."
      - alert: HedgerowNamespacesMisconfigured
        expr: max by (Reason) (hnc_namespace_conditions{Condition="BadConfiguration"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Namespaces are misconfigured: {{ $labels.Reason }}."
      - alert: HedgerowWorkFailing
        expr: max by (queue) (hedgerow_queue_retrying) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Work in the queue {{ $labels.queue }} keeps failing."
      # Only the leader exports the rest. Looking back three minutes keeps an alert firing through a failover.
      - alert: HedgerowCopiesStuck
        expr: max by (reason) (max_over_time(hedgerow_stuck_copies[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Copies cannot be written or removed: {{ $labels.reason }}."
      - alert: HedgerowCopiesAltered
        expr: max(max_over_time(hedgerow_altered_copies[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Another webhook changes copies, so they differ from their sources.
      - alert: HedgerowSelectorUnmatched
        expr: max by (reason) (max_over_time(hedgerow_unmatched_sources[3m])) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Sources are copied nowhere: {{ $labels.reason }}."
      - alert: HedgerowNamespaceLeftTree
        expr: max by (reason) (max_over_time(hedgerow_departed_namespaces[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Namespaces have dropped out of their trees: {{ $labels.reason }}."
      - alert: HedgerowLedgerUnwritable
        expr: >-
          max by (ledger) (max_over_time(hedgerow_broken_ledgers[3m])) > 0
          or sum by (ledger) (increase(hedgerow_ledger_refused_writes_total[5m])) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.ledger }} ledger cannot be written."
      - alert: HedgerowObjectsUnready
        expr: max by (reason) (max_over_time(hedgerow_unready_objects[3m])) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Some objects have no effect: {{ $labels.reason }}."
      - alert: HedgerowWebhooksMissing
        expr: max by (configuration) (max_over_time(hedgerow_webhooks_missing[3m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.configuration }} is missing, so its checks are off."
      - alert: HedgerowDeletionBlocked
        expr: max by (cause) (max_over_time(hedgerow_blocked_deletions[3m])) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Subnamespaces are past their time, and cannot be deleted: {{ $labels.cause }}."
