import decimal
import random

from oloproof_projections.display import percent, plain, points


def test_a_shown_interval_holds_the_true_one():
    draw = random.Random(0)
    for _ in range(500):
        value = draw.uniform(-1, 1)
        lower, upper = float(points(value, "lower")), float(points(value, "upper"))
        assert lower <= 100 * value <= upper < lower + 0.11


def test_a_round_number_is_not_pushed_outwards_by_its_binary_form():
    assert [percent(0.29, side) for side in ("lower", "upper")] == ["29.0%", "29.0%"]


def test_zero_is_never_negative():
    assert points(-0.0003) == points(-0.0003, "upper") == points(-0.0) == "+0.0"
    assert plain(-0.00001, 1) == "0.000"
    assert plain(-0.00001, 1, signed=True) == "+0.000"


def test_plain_numbers_follow_their_magnitude():
    assert plain(12345.6, 20000, "lower") == "12340"
    assert plain(0.00012345, 0.001) == "0.000123"
    assert plain(12.4, 40, "upper", whole=True) == "13"
    assert plain(0.0, 0.0) == "0"


def test_a_users_decimal_settings_change_nothing():
    with decimal.localcontext(prec=1, rounding=decimal.ROUND_DOWN):
        assert percent(0.4657) == "46.6%"
