# Example Prometheus rules for the metrics of scripts/mls-metrics.
groups:
  - name: bdev_mls
    rules:
      # The counters start from 0 at each open, and can rise before the first scrape.
      - alert: MlsFailedChecks
        expr: mls_failed_data_checks_total + mls_failed_metadata_checks_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: the base returned blocks that were not written. Run a scrub."

      # A status of 2 is "waiting", 4 "damaged" and 6 "failed".
      - alert: MlsWorkWaits
        expr: mls_index_status == 2 or mls_rekey_status == 2 or mls_scrub_status == 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: background work cannot read the base. See last_error."

      - alert: MlsScrubNotClean
        expr: mls_scrub_status == 4 or mls_scrub_status == 6
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: the last scrub left damage, or failed. See the stats."

      - alert: MlsFenced
        expr: mls_state{state="fenced"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: another instance has taken the anchor. Stop this one."

      - alert: MlsTurnedReadOnly
        expr: mls_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: takes no more writes. See last_error in the stats."

      - alert: MlsPoolFull
        expr: mls_state{state="full"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: its thin base has no more storage. Grow the pool, or unmap."

      - alert: MlsNotOpen
        expr: mls_state{state=~"waiting|refused"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: is {{ $labels.state }}. See last_error in the stats."

      - alert: MlsMemberNotCurrent
        expr: mls_member_state{state!="current"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}: member {{ $labels.member }} is {{ $labels.state }}. See its reason in the stats."

      - alert: MlsMemberBadBlocks
        expr: mls_member_bad_blocks_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: member {{ $labels.member }} gave {{ $value }} bad blocks. Run a scrub."

      # A rollback may be healed between two scrapes, so this fires for an hour after each.
      - alert: MlsMemberWasBehind
        expr: mls_member_resyncs_total > 0 unless mls_member_resyncs_total == mls_member_resyncs_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}: member {{ $labels.member }} was out of date. Unless it is new or was away, it was rolled back or replaced."

      - alert: MlsProcessDown
        expr: mls_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.socket }}: the target, or the volume's process, does not answer."

      # This also fires if mls-metrics or its machine goes, and for a day after a close on purpose.
      - alert: MlsVolumeGone
        expr: last_over_time(mls_state{state="online"}[1d]) unless mls_state{state="online"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}: is no longer reported."

      - alert: MlsMetricsStale
        expr: time() - mls_scrape_time_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: nothing has refreshed the file of mls-metrics --output."

      - alert: MlsAnchorErrors
        expr: increase(mls_anchor_errors_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}: the anchor does not answer, so flushes fail."

      # Blocks that may be overwritten already are not counted as used.
      - alert: MlsLowSpace
        expr: (mls_space_live_bytes - mls_space_unsettled_bytes) / mls_space_size_bytes > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}: over 95% is in use. Unmap, or grow the volume."

      - alert: MlsSnapshotSpaceLow
        expr: mls_snapshots_low == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}: snapshots are using up the space. Delete one, or grow."

      - alert: MlsSnapshotLost
        expr: increase(mls_snapshots_dropped_total[1h]) > 0 or mls_snapshots_damaged > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}: a snapshot was dropped for space, or is damaged."
