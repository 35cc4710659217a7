# A plain Prometheus rule file. The value monitoring.rules wraps it in a PrometheusRule.
groups:
  - name: fedwright-operator
    rules:
      - alert: FedwrightOperatorDown
        expr: absent(fedwright_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No fedwright operator is being scraped, so no experiment starts or ends. Check its pod.
      - alert: FedwrightOperatorRestarting
        expr: changes(process_start_time_seconds[1h]) >= 3 and on (job, instance) fedwright_build_info
        labels: {severity: warning}
        annotations:
          summary: The operator keeps restarting. Look for a stalled watch or a lack of memory in `kubectl describe pod`.
      - alert: FedwrightWatchesUnchecked
        expr: time() - fedwright_watch_checked_timestamp_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: The operator has not been able to list its objects for ten minutes. Check its log and its role.
      - alert: FedwrightReconcileFailing
        expr: sum by (kind) (rate(fedwright_reconciles_total{outcome="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator keeps failing on a {{ $labels.kind }}. Its log has the error."
  - name: fedwright-experiments
    rules:
      - alert: FedwrightExperimentBlocked
        expr: fedwright_experiment_problem == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.experiment }} is held up by {{ $labels.reason }}. Its status.message has the fix."
      - alert: FedwrightExperimentFailed
        expr: time() - fedwright_experiment_failed_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.experiment }} failed with {{ $labels.reason }}. Its status.message has the fix."
      - alert: FedwrightSiteDisconnected
        expr: fedwright_server_site_connected == 0 and on (job, instance) fedwright_server_phase{phase="Training"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Site {{ $labels.site }} has left {{ $labels.namespace }}/{{ $labels.experiment }}. Check its pod and its network."
      - alert: FedwrightTrainingStalled
        expr: >-
          time() - fedwright_server_progress_timestamp_seconds > clamp_min(5 * fedwright_server_round_seconds, 1800)
          and on (job, instance) fedwright_server_phase{phase="Training"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A round of {{ $labels.namespace }}/{{ $labels.experiment }} is taking over five times as long as the last. Check its sites."
  - name: fedwright-retraining
    rules:
      - alert: FedwrightModelHeldBack
        expr: fedwright_schedule_held_back == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest model of {{ $labels.namespace }}/{{ $labels.schedule }} was held back. Its status names the site and the figures."
      - alert: FedwrightScheduleFailing
        expr: fedwright_schedule_last_run_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest run of {{ $labels.namespace }}/{{ $labels.schedule }} failed, so its model is growing old."
      - alert: FedwrightScheduleStuck
        expr: fedwright_schedule_state{state!~"Idle|Running|Suspended"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.schedule }} has been unable to start a run for an hour ({{ $labels.state }}). Read its status.message."
  - name: fedwright-members
    rules:
      - alert: FedwrightMemberSilent
        expr: time() - fedwright_member_last_contact_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "The member {{ $labels.member }} has not called for an hour. Ask it to check its FederatedSite."
