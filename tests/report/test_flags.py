"""The table of the buildings' flags."""

from simlink.motion.scenario import UNKNOWN_SITE
from simlink.motion.trust import CUT_OFF
from simlink.report.shaking import flags_table


def test_each_flag_is_counted_and_explained(results):
    results.add_survey(3)
    flags = ["synthetic", f"synthetic; {UNKNOWN_SITE}", f"{UNKNOWN_SITE}; {CUT_OFF}"]
    results.write("buildings.csv", results.survey.assign(flags=flags))
    table = flags_table(results.contents().buildings).set_index("Flag")
    assert table["Buildings"].to_dict() == {UNKNOWN_SITE: "2", CUT_OFF: "1"}
    assert "vs30" in table["Meaning"][UNKNOWN_SITE]
