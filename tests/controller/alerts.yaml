# For each alert: series with one value a minute that make it fire at `minute`, and near misses that must not.
FedwrightOperatorDown:
  minute: 30
  fires: {fedwright_build_info: 1x10 stale}
  quiet: [{fedwright_build_info: 1x25 stale}]
FedwrightOperatorRestarting:
  minute: 3
  fires: {'fedwright_build_info{job="a"}': 1x3, 'process_start_time_seconds{job="a"}': 0+60x3}
  quiet:
    - {'fedwright_build_info{job="a"}': 1x3, 'process_start_time_seconds{job="a"}': 0 0 120 120}
    - {'fedwright_build_info{job="a"}': 1x3, 'process_start_time_seconds{job="other"}': 0+60x3}
FedwrightWatchesUnchecked:
  minute: 11
  fires: {fedwright_watch_checked_timestamp_seconds: 0+0x11}
  quiet: [{fedwright_watch_checked_timestamp_seconds: 0+60x11}]
FedwrightReconcileFailing:
  minute: 20
  fires: {'fedwright_reconciles_total{outcome="error"}': 0+4x20}
  quiet:
    - {'fedwright_reconciles_total{outcome="error"}': 0+4x5 20+0x15}
    - {'fedwright_reconciles_total{outcome="outdated"}': 0+4x20}
FedwrightExperimentBlocked:
  minute: 16
  fires: {fedwright_experiment_problem: 1x16}
  quiet: [{fedwright_experiment_problem: 1x14 stale}]
FedwrightExperimentFailed:
  minute: 70
  fires: {fedwright_experiment_failed_timestamp_seconds: _x69 4140+0x1}
  quiet: [{fedwright_experiment_failed_timestamp_seconds: 0+0x70}]
FedwrightSiteDisconnected:
  minute: 16
  fires: {'fedwright_server_site_connected{site="a"}': 0+0x16, 'fedwright_server_phase{phase="Training"}': 1x16}
  quiet:
    - {'fedwright_server_site_connected{site="a"}': 1x5 0+0x11, 'fedwright_server_phase{phase="Training"}': 1x16}
    - {'fedwright_server_site_connected{site="a"}': 0+0x16, 'fedwright_server_phase{phase="Training"}': 0+0x16}
FedwrightTrainingStalled:
  minute: 40
  fires: &stalled
    fedwright_server_progress_timestamp_seconds: 0+0x40
    fedwright_server_round_seconds: 60x40
    fedwright_server_phase{phase="Training"}: 1x40
  quiet:
    - {<<: *stalled, fedwright_server_round_seconds: 1200x40}
    - {<<: *stalled, fedwright_server_progress_timestamp_seconds: 1200x40}
    - {<<: *stalled, 'fedwright_server_phase{phase="Training"}': 0+0x40}
FedwrightModelHeldBack:
  minute: 2
  fires: {fedwright_schedule_held_back: 0 0 1}
  quiet: [{fedwright_schedule_held_back: 1 1 0}]
FedwrightScheduleFailing:
  minute: 2
  fires: {fedwright_schedule_last_run_failed: 0 0 1}
  quiet: [{fedwright_schedule_last_run_failed: 1 1 0}]
FedwrightScheduleStuck:
  minute: 61
  fires: {'fedwright_schedule_state{state="CreationRefused"}': 1x61}
  quiet:
    - {'fedwright_schedule_state{state="Suspended"}': 1x61}
    - {'fedwright_schedule_state{state="Delayed"}': _x30 1x31}
FedwrightMemberSilent:
  minute: 61
  fires: {fedwright_member_last_contact_timestamp_seconds: 0+0x61}
  quiet: [{fedwright_member_last_contact_timestamp_seconds: 3000x61}]
