import pytest

from adfdocs.lineage.describe.schedules import describe_schedule
from adfdocs.model.definitions import Definition, DefinitionKind
from adfdocs.model.placeholders import create_unknown

ALL_WEEKDAYS = tuple(range(7))


def describe_trigger(trigger_type, type_properties):
    return describe_schedule(
        Definition(DefinitionKind.TRIGGER, "t", {"type": trigger_type, "typeProperties": type_properties})
    )


@pytest.mark.parametrize(
    ("frequency", "interval", "raw_schedule", "text", "weekdays", "minutes"),
    [
        ("Day", 1, None, "Every day at 02:30 (UTC)", ALL_WEEKDAYS, (150,)),
        ("Day", 1, {"hours": [6, 18], "minutes": [0]}, "Every day at 06:00 and 18:00 (UTC)", ALL_WEEKDAYS, (360, 1080)),
        ("Day", 2, {"hours": [6]}, "Every 2 days at 06:30 (UTC)", (), (390,)),
        ("Week", 1, None, "Every week on Thursday at 02:30 (UTC)", (3,), (150,)),
        (
            "Week",
            1,
            {"weekDays": ["Sunday", "Monday"]},
            "Every week on Monday and Sunday at 02:30 (UTC)",
            (0, 6),
            (150,),
        ),
        ("Month", 1, {"monthDays": [1, -1]}, "Every month on day 1 and the last day at 02:30 (UTC)", (), (150,)),
        ("Month", 1, {"monthDays": [-2]}, "Every month on the 2nd last day at 02:30 (UTC)", (), (150,)),
        (
            "Month",
            1,
            {"monthlyOccurrences": [{"day": "friday", "occurrence": -3}]},
            "Every month on the 3rd last Friday at 02:30 (UTC)",
            (),
            (150,),
        ),
        ("Day", create_unknown("parameters('interval')"), None, "On a schedule that is set at deployment", (), ()),
        (
            "Day",
            1,
            {"hours": [create_unknown("parameters('hour')")]},
            "On a schedule that is set at deployment",
            (),
            (),
        ),
        (
            "Month",
            1,
            {"monthlyOccurrences": [{"day": "Friday", "occurrence": 2}]},
            "Every month on the second Friday at 02:30 (UTC)",
            (),
            (150,),
        ),
        ("Hour", 8, None, "Every 8 hours", ALL_WEEKDAYS, (150, 630, 1110)),
        ("Hour", 12, {"minutes": [15]}, "Every 12 hours at 02:15 and 14:15 (UTC)", ALL_WEEKDAYS, (135, 855)),
        ("Hour", 24, None, "Every day at 02:30 (UTC)", ALL_WEEKDAYS, (150,)),
        ("Minute", 15, None, "Every 15 minutes", ALL_WEEKDAYS, ()),
    ],
)
def test_recurrence_has_expected_text_weekdays_and_times(frequency, interval, raw_schedule, text, weekdays, minutes):
    recurrence = {
        "frequency": frequency,
        "interval": interval,
        "startTime": "2026-01-01T02:30:00Z",
        "schedule": raw_schedule,
    }
    schedule = describe_trigger("ScheduleTrigger", {"recurrence": recurrence})
    assert (schedule.text, schedule.weekdays, schedule.minutes) == (text, weekdays, minutes)


def test_tumbling_window_and_event_triggers_are_described():
    assert (
        describe_trigger("TumblingWindowTrigger", {"frequency": "Hour", "interval": 1}).text
        == "Every hour, once for each window"
    )
    blob_properties = {
        "events": ["Microsoft.Storage.BlobCreated"],
        "blobPathBeginsWith": "/raw/blobs/in/",
        "blobPathEndsWith": ".csv",
    }
    assert (
        describe_trigger("BlobEventsTrigger", blob_properties).text
        == "When a file ending in .csv is created under raw/in/"
    )
    custom_properties = {"events": ["Done"], "scope": "/x/topics/loads"}
    assert describe_trigger("CustomEventsTrigger", custom_properties).text == "On Done from topic loads"
