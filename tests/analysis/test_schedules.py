import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs import Catalog, Graph
from adfdocs.analysis.schedules import FiringCalculator, has_ended
from adfdocs.model.catalog import Details, Resource
from tests.helpers.factories import build_test_catalog

BERLIN = "W. Europe Standard Time"


def make_trigger(name, trigger_type, properties):
    type_properties = {"recurrence": properties} if trigger_type == "ScheduleTrigger" else properties
    details = Details(definition={"type": trigger_type, "typeProperties": type_properties})
    return Resource(f"adf.f.trigger.{name}", "adf_trigger", name, "adf.f", details=details)


def make_schedule(frequency, interval=1, start="2026-01-01T02:07:00Z", **properties):
    recurrence = {"frequency": frequency, "interval": interval, "startTime": start, **properties}
    return make_trigger("t", "ScheduleTrigger", recurrence)


def make_window(name, interval, frequency="Hour", start="2027-01-01T00:00:00Z", **properties):
    window = {"frequency": frequency, "interval": interval, "startTime": start, **properties}
    return make_trigger(name, "TumblingWindowTrigger", window)


def make_dependency(name, **properties):
    return {
        "type": "TumblingWindowTriggerDependencyReference",
        "referenceTrigger": {"referenceName": name},
        **properties,
    }


def list_firing_times(triggers, first_day, day_count):
    graph = Graph(Catalog({trigger.uri: trigger for trigger in triggers}, [], []))
    start = datetime.fromisoformat(first_day).replace(tzinfo=UTC)
    return list(FiringCalculator(graph).iter_firing_times(triggers[0].uri, start, start + timedelta(days=day_count)))


def format_firing_times(triggers, first_day, day_count):
    return ", ".join(f"{at:%m-%d %H:%M}" for at in list_firing_times(triggers, first_day, day_count))


@pytest.mark.parametrize(
    ("trigger", "first_day", "day_count", "expected"),
    [
        (make_schedule("Hour", 10), "2026-01-01", 2, "01-01 02:07, 01-01 12:07, 01-01 22:07, 01-02 08:07, 01-02 18:07"),
        (make_schedule("Hour", 24, "2026-01-01T06:00:00", timeZone=BERLIN), "2026-07-01", 1, "07-01 05:00"),
        (make_schedule("Day", 1, "2026-01-01T06:00:00", timeZone=BERLIN), "2026-07-01", 1, "07-01 04:00"),
        (make_schedule("Day", 1, "2026-01-01T23:30:00Z", timeZone=BERLIN), "2026-01-05", 1, "01-05 23:30"),
        (
            make_schedule("Hour", 12, schedule={"minutes": [0, 30]}),
            "2026-01-01",
            1,
            "01-01 02:30, 01-01 14:00, 01-01 14:30",
        ),
        (make_schedule("Day", 3), "2026-01-02", 7, "01-04 02:07, 01-07 02:07"),
        (make_schedule("Day", endTime="2026-01-02T02:07:00Z"), "2026-01-01", 5, "01-01 02:07, 01-02 02:07"),
        (make_schedule("Week", 2, schedule={"weekDays": ["Monday"]}), "2026-01-01", 28, "01-12 02:07, 01-26 02:07"),
        (
            make_schedule("Month", schedule={"monthDays": [31, -28]}),
            "2026-02-01",
            59,
            "02-01 02:07, 03-04 02:07, 03-31 02:07",
        ),
        (make_schedule("Month", 3), "2026-01-02", 200, "04-01 02:07, 07-01 02:07"),
        (
            make_schedule("Month", schedule={"monthlyOccurrences": [{"day": "Friday", "occurrence": -1}]}),
            "2026-01-01",
            59,
            "01-30 02:07, 02-27 02:07",
        ),
        (
            make_schedule("Day", timeZone=BERLIN, schedule={"hours": [2, 3], "minutes": [30]}),
            "2026-03-29",
            1,
            "03-29 01:30",
        ),
        (make_schedule("Day", timeZone="Nowhere Standard Time"), "2026-01-01", 2, ""),
        (make_schedule("Day", "@{parameters('interval')}"), "2026-01-01", 2, ""),
        (make_window("w", 24, delay="1.04:00:00"), "2027-01-01", 4, "01-03 04:00, 01-04 04:00"),
        (make_window("w", 12, endTime="2027-01-02T06:00:00Z"), "2027-01-01", 4, "01-01 12:00, 01-02 00:00"),
        (make_window("w", 1, "Month", "2026-12-31T00:00:00Z"), "2027-02-01", 60, "02-28 00:00, 03-31 00:00"),
    ],
)
def test_trigger_fires_at_expected_times(trigger, first_day, day_count, expected):
    assert format_firing_times([trigger], first_day, day_count) == expected


@pytest.mark.parametrize(
    ("dependency", "expected"),
    [
        (make_dependency("Daily"), "01-05 03:00, 01-05 03:00, 01-05 03:00"),
        (make_dependency("daily", offset="-1.00:00:00"), "01-05 00:00, 01-05 08:00, 01-05 16:00"),
        (make_dependency("missing"), "01-05 00:00, 01-05 08:00, 01-05 16:00"),
    ],
)
def test_dependent_window_waits_for_the_windows_that_it_covers(dependency, expected):
    triggers = [make_window("w", 8, dependsOn=[dependency]), make_window("daily", 24, delay="03:00:00")]
    assert format_firing_times(triggers, "2027-01-05", 1) == expected


def test_dependency_cycle_terminates():
    triggers = [
        make_window("a", 24, dependsOn=[make_dependency("b")]),
        make_window("b", 24, delay="01:00:00", dependsOn=[make_dependency("a")]),
    ]
    assert format_firing_times(triggers, "2027-01-05", 1) == "01-05 01:00"


@pytest.mark.parametrize(("end", "expected"), [("2027-01-03T23:59:00Z", True), ("2027-01-04T00:01:00Z", False)])
def test_trigger_has_ended_only_before_the_current_day(end, expected):
    assert has_ended(make_schedule("Day", endTime=end), datetime(2027, 1, 4, 12, tzinfo=UTC)) is expected


TIMESTAMPS = st.datetimes().map(datetime.isoformat) | st.sampled_from(
    ["2026-01-01T00:00:00Z", "9999-12-31T23:59:59-12:00", ""]
)
INTEGER_LISTS = st.lists(st.integers(-40, 70), max_size=3)


@given(
    st.sampled_from(["ScheduleTrigger", "TumblingWindowTrigger"]),
    st.fixed_dictionaries(
        {
            "frequency": st.sampled_from(["Minute", "Hour", "Day", "Week", "Month"]),
            "interval": st.integers(30, 90) | st.integers(-1, 10**9).filter(lambda value: value > 30) | st.just("x"),
            "startTime": TIMESTAMPS,
            "endTime": TIMESTAMPS,
            "timeZone": st.sampled_from(["UTC", BERLIN, "Nepal Standard Time", "../x", ""]),
            "delay": st.sampled_from(["", "00:10:00", "99999.00:00:00"]),
            "schedule": st.fixed_dictionaries(
                {}, optional=dict.fromkeys(["hours", "minutes", "monthDays"], INTEGER_LISTS)
            ),
        }
    ),
)
def test_firing_times_are_sorted_and_independent_of_how_the_period_is_split(trigger_type, properties):
    triggers = [make_trigger("t", trigger_type, properties)]
    times = list_firing_times(triggers, "2027-03-27", 3)
    assert times == sorted(set(times))
    assert times == list_firing_times(triggers, "2027-03-27", 1) + list_firing_times(triggers, "2027-03-28", 2)


@pytest.mark.parametrize(
    ("configuration", "expected"),
    [
        ({"type": "Cron", "interval": 3000}, "01-05 04:00, 01-07 06:00, 01-09 08:00, 01-11 10:00"),
        ({"type": "Weekly", "weekdays": ["Tuesday"], "times": ["06:15", "18:00"]}, "01-05 05:15, 01-05 17:00"),
        ({"type": "Monthly", "recurrence": 1, "times": ["09:00"], "occurrence": {"dayOfMonth": 6}}, "01-06 08:00"),
        (
            {"type": "Monthly", "times": ["09:00"], "occurrence": {"weekIndex": "Second", "weekday": "Friday"}},
            "01-08 08:00",
        ),
    ],
)
def test_fabric_schedules_file_becomes_trigger(tmp_path, configuration, expected):
    configuration |= {"startDateTime": "2027-01-01T01:00:00", "localTimeZoneId": BERLIN}
    schedules = [{"enabled": is_enabled, "configuration": configuration} for is_enabled in (True, False)]
    item_directory = Path(tmp_path, "workspace", "load.DataPipeline")
    item_directory.mkdir(parents=True)
    (item_directory / "pipeline-content.json").write_text(json.dumps({"properties": {"activities": []}}))
    (item_directory / ".schedules").write_text(json.dumps({"schedules": schedules}), "utf-8-sig")
    catalog = build_test_catalog(tmp_path, {})
    started, stopped = (resource for resource in catalog.resources.values() if resource.type == "adf_trigger")
    assert (started.name, started.inactive, stopped.name, stopped.inactive) == (
        "load schedule",
        False,
        "load schedule 2",
        True,
    )
    assert Graph(catalog).get_outgoing_edges(started.uri, "triggers")[0].target == "adf.workspace.pipeline.load"
    assert format_firing_times([started], "2027-01-04", 8) == expected
