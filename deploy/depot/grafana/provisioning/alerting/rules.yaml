# The agent judges the air. These rules only repeat its episodes, so they hold no limit.
apiVersion: 1
groups:
  - orgId: 1
    name: Episodes
    folder: Airsill
    interval: 1m
    rules:
      # An agent repeats each rule's state hourly, and InfluxDB dates it on arrival. So two days
      # show every open episode of a vehicle in reach, however long ago it began.
      - uid: airsill-open
        title: Episode open
        condition: Firing
        for: 0s
        noDataState: KeepLast
        execErrState: KeepLast
        # Ten years. Grafana holds the alert of a vehicle out of reach, until that says otherwise.
        # So no label may name the episode: the alert of the one before it would never end.
        missing_series_evals_to_resolve: 5256000
        annotations:
          summary: >-
            {{ $labels.device }}: {{ $labels.rule }} is open since
            {{ humanizeTimestamp $values.Start.Value }}.
        notification_settings:
          receiver: airsill
          # One event is one message, however many limits it passes.
          group_by: [alertname, grafana_folder, device, quantity]
          repeat_interval: 1d
        data:
          - refId: firing
            datasourceUid: airsill
            relativeTimeRange: &two_days { from: 172800, to: 0 }
            model:
              rawQuery: true
              resultFormat: time_series
              # An open episode's `notify` is 0 once it is acknowledged, and during a silence.
              query: >-
                SELECT last("notify") FROM "alert_state" WHERE "severity" != 'info' AND $timeFilter
                GROUP BY "device", "quantity", "rule", "cause", "severity"
          - refId: start
            datasourceUid: airsill
            relativeTimeRange: *two_days
            model:
              rawQuery: true
              resultFormat: time_series
              query: >-
                SELECT last("start") / 1000 FROM "alert_state"
                WHERE "severity" != 'info' AND $timeFilter
                GROUP BY "device", "quantity", "rule", "cause", "severity"
          - refId: Firing
            datasourceUid: __expr__
            model: { type: reduce, reducer: last, expression: firing }
          - refId: Start
            datasourceUid: __expr__
            model: { type: reduce, reducer: last, expression: start }

      # An episode that opened and closed out of reach is never seen open, so its end is the news.
      # The alert lasts for 70 hours from that end, which InfluxDB 3 Core can span, and is sent once.
      - uid: airsill-ended
        title: Episode ended
        condition: Count
        for: 0s
        # No rows means that nothing has ended lately. Open episodes belong to the rule above.
        noDataState: OK
        execErrState: KeepLast
        labels:
          # A label's value is part of an alert's identity, so each episode is an alert of its own.
          # Provisioning turns $$ into $ in labels, and leaves annotations and queries alone.
          started: "{{ humanizeTimestamp $$values.Start.Value }}"
        annotations:
          summary: >-
            {{ $labels.device }}: {{ $labels.rule }} began at
            {{ humanizeTimestamp $values.Start.Value }} and ended after
            {{ humanizeDuration $values.Duration.Value }}.
            Episodes of this rule in 70 hours: {{ $values.Count.Value }}.
            {{ if $values.Open.Value }}Another has begun, and is still open.{{ end }}
        notification_settings:
          receiver: airsill
          group_by: [alertname, grafana_folder, device, quantity]
          repeat_interval: 4d
        data:
          - refId: count
            datasourceUid: airsill
            relativeTimeRange: &range { from: 252000, to: 0 }
            model:
              rawQuery: true
              resultFormat: time_series
              query: >-
                SELECT count("start") FROM "alert"
                WHERE "firing" = 0 AND "silenced" = 0 AND "severity" != 'info' AND $timeFilter
                GROUP BY "device", "quantity", "rule", "cause", "severity"
          - refId: start
            datasourceUid: airsill
            relativeTimeRange: *range
            model:
              rawQuery: true
              resultFormat: time_series
              query: >-
                SELECT last("start") / 1000 FROM "alert"
                WHERE "firing" = 0 AND "silenced" = 0 AND "severity" != 'info' AND $timeFilter
                GROUP BY "device", "quantity", "rule", "cause", "severity"
          - refId: duration
            datasourceUid: airsill
            relativeTimeRange: *range
            model:
              rawQuery: true
              resultFormat: time_series
              query: >-
                SELECT last("duration_s") FROM "alert"
                WHERE "firing" = 0 AND "silenced" = 0 AND "severity" != 'info' AND $timeFilter
                GROUP BY "device", "quantity", "rule", "cause", "severity"
          - refId: open
            datasourceUid: airsill
            relativeTimeRange: *range
            model:
              rawQuery: true
              resultFormat: time_series
              query: >-
                SELECT last("firing") FROM "alert_state" WHERE "severity" != 'info' AND $timeFilter
                GROUP BY "device", "quantity", "rule", "cause", "severity"
          - refId: Open
            datasourceUid: __expr__
            model: { type: reduce, reducer: last, expression: open }
          - refId: Count
            datasourceUid: __expr__
            model: { type: reduce, reducer: last, expression: count }
          - refId: Start
            datasourceUid: __expr__
            model: { type: reduce, reducer: last, expression: start }
          - refId: Duration
            datasourceUid: __expr__
            model: { type: reduce, reducer: last, expression: duration }
