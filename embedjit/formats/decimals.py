"""float32 to decimal text and back, compiled: Python spends most of a large vector file's time on this."""

import numpy as np

from embedjit.jit import Int, inline, kernel

MOST_BYTES = 17  # For one number and the space before it, as in " -0.0000123456789".

_REACH = 70
_POWERS = np.array([float(f"1e{power}") for power in range(-_REACH, _REACH + 1)])
_SPACE, _NEWLINE, _RETURN, _MINUS, _PLUS, _POINT, _ZERO, _E, _CAPITAL_E = b" \n\r-+.0eE"


@inline
def _ten_to(power: int) -> float:
    return _POWERS[np.uint64(power + _REACH)]


@inline
def _put_digits(out: np.ndarray, at: int, number: int, count: int) -> int:
    """Writes the last `count` digits of `number`, and returns where they end."""
    rest = np.uint32(number)
    for place in range(count - 1, -1, -1):
        shorter = np.uint32(rest // np.uint32(10))
        out[np.uint64(at + place)] = _ZERO + rest - 10 * shorter
        rest = shorter
    return at + count


@inline
def _put_number(out: np.ndarray, at: int, value: float, bits: int) -> int:
    """Writes a finite number with the fewest digits that read back to the same float32."""
    out[at] = _MINUS
    at += bits >> 31
    size = abs(np.float64(value))
    if size == 0:
        out[at] = _ZERO
        return at + 1
    exponent = ((bits >> 23 & 255) - 126) * 1233 >> 12  # log10(2) is close to 1233 / 4096.
    while size < _ten_to(exponent):
        exponent -= 1
    count, digits = 9, np.rint(size * _ten_to(8 - exponent))  # Nine digits always read back.
    while count > 1:
        fewer = np.rint(size * _ten_to(count - 2 - exponent))
        back = fewer * _ten_to(exponent + 2 - count)
        # The margin covers the rounding in this check, and in any reader.
        if np.float32(back * (1 - 1e-14)) != size or np.float32(back * (1 + 1e-14)) != size:
            break
        count, digits = count - 1, fewer
    if digits >= _ten_to(count):  # Rounded up to a power of ten.
        count, digits, exponent = 1, 1.0, exponent + 1

    if -5 <= exponent < 0:
        out[at], out[at + 1] = _ZERO, _POINT
        return _put_digits(out, at + 2, int(digits), count - 1 - exponent)
    end = _put_digits(out, at + 1, int(digits), count)
    out[at], out[at + 1] = out[at + 1], _POINT
    end -= count == 1
    if exponent == 0:
        return end
    out[end], out[end + 1] = _E, _MINUS if exponent < 0 else _PLUS
    return _put_digits(out, end + 2, abs(exponent), 2)


@kernel
def format_rows(rows: np.ndarray, bits: np.ndarray, out: np.ndarray, ends: np.ndarray) -> None:
    """Writes each row as " x y z\\n", ending at ends[row]. `bits` is `rows` viewed as uint32."""
    at = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            out[at] = _SPACE
            at = _put_number(out, at + 1, rows[row, column], Int(bits[row, column]))
        out[at] = _NEWLINE
        at += 1
        ends[row] = at


@inline
def _take_digits(text: np.ndarray, at: int, number: int) -> tuple[int, int]:
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        number = 10 * number + (text[np.uint64(at)] - _ZERO)
        at += 1
    return at, number


@inline
def _take_number(text: np.ndarray, at: int) -> tuple[int, float]:
    """Where the number ends and its value, which is NaN unless it is a plain one of at most 18 digits."""
    negative = text[np.uint64(at)] == _MINUS
    start = at + negative
    point, digits = _take_digits(text, start, Int(0))
    at, count, power = point, point - start if digits else 0, 0
    if text[np.uint64(at)] == _POINT:
        at, digits = _take_digits(text, point + 1, digits)
        power = point + 1 - at
        count -= power
    plain = 0 < point - start <= 18 and count <= 18
    if text[np.uint64(at)] == _E or text[np.uint64(at)] == _CAPITAL_E:
        sign = text[at + 1]
        start = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        at, written = _take_digits(text, start, Int(0))
        power += -written if sign == _MINUS else written
        plain = plain and 0 < at - start <= 3
    if not plain or abs(power) > _REACH:
        return at, np.nan
    return at, (1 - 2 * negative) * (digits / _ten_to(-power))


@kernel
def parse_rows(text: np.ndarray, line_ends: np.ndarray, rows: np.ndarray, key_ends: np.ndarray) -> None:
    """Parses each line that is just a key and plain numbers. Any other gets a key end of -1, for Python to read."""
    start = 0
    for line in range(len(line_ends)):
        at = start
        while text[np.uint64(at)] != _SPACE and text[np.uint64(at)] != _NEWLINE:
            at += 1
        key_end, plain = at, at > start
        for column in range(rows.shape[1]):
            plain = plain and text[np.uint64(at)] == _SPACE
            if not plain:
                break
            at, value = _take_number(text, at + 1)
            rows[line, column] = value
            plain = abs(value) < 3e38
        while text[at] == _SPACE or text[at] == _RETURN:
            at += 1
        key_ends[line] = key_end if plain and at == line_ends[line] else -1
        start = line_ends[line] + 1
