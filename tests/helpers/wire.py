"""Protocol Buffers' wire format, and pprof's profile.proto in it, for want of a Python package."""

from collections import defaultdict


def varint(number):
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def message(*fields):
    """Of (number, value) pairs. A value is a number, bytes, or a list of numbers."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += varint(number << 3), varint(value)
        else:
            data = value if isinstance(value, bytes) else b"".join(map(varint, value))
            parts += varint(number << 3 | 2), varint(len(data)), data
    return b"".join(parts)


def read_varint(data, at):
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def fields_of(data):
    """The values of each field, by its number."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value, at = read_varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7:
            value, at = data[at : at + value], at + value
        fields[tag >> 3].append(value)
    return fields


def packed(parts):
    numbers, at, data = [], 0, b"".join(parts)
    while at < len(data):
        number, at = read_varint(data, at)
        numbers.append(number)
    return numbers


def read_pprof(data):
    """Its types, its start, and for each sample the locations' names, its values and labels."""
    profile = fields_of(data)
    texts = [text.decode() for text in profile[6]]
    assert texts[0] == ""

    def by_id(number):
        items = {item[1][0]: item for item in map(fields_of, profile[number])}
        assert len(items) == len(profile[number])
        return items

    def value_type(part):
        return tuple(texts[sum(fields_of(part)[number])] for number in (1, 2))

    mappings, functions = by_id(3), by_id(5)
    names = {}
    for key, location in by_id(4).items():
        assert not location[2] or location[2][0] in mappings
        names[key] = [texts[functions[fields_of(line)[1][0]][2][0]] for line in location[4]]
    return {
        "types": [value_type(part) for part in profile[1]],
        "period_type": value_type(b"".join(profile[11])),
        "start_ns": sum(profile[9]),
        "samples": [
            ([names[key] for key in packed(sample[1])], packed(sample[2]), tuple(sample[3]))
            for sample in map(fields_of, profile[2])
        ],
    }


def write_pprof(types, period_type, start_ns, samples):
    """The reverse, for samples with no labels. A location has one name, and an address."""
    texts, locations = {"": 0}, {}

    def text(string):
        return texts.setdefault(string, len(texts))

    def value_type(pair):
        return message((1, text(pair[0])), (2, text(pair[1])))

    fields = [(1, value_type(pair)) for pair in types]
    for stack, values in samples:
        ids = [locations.setdefault(name, len(locations) + 1) for name in stack]
        fields.append((2, message((1, ids), (2, values))))
    for name, key in locations.items():
        fields.append((4, message((1, key), (3, 16 * key), (4, message((1, key))))))
        fields.append((5, message((1, key), (2, text(name)))))
    fields += (9, start_ns), (10, 10**10), (11, value_type(period_type))
    return message(*fields, *((6, string.encode()) for string in texts))
