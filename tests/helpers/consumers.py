"""Other people's readers of the formats that Unspool writes."""

import functools
import importlib
import re
import sys
import unittest
from collections import Counter

from support import GO, ROOT, need, run, scratch, write

OTLP_SCHEMA = ROOT / "build-tools/otel-proto"


def pprof(path, *options):
    need(GO)
    return run(GO, "tool", "pprof", *options, path).stdout


def pprof_stacks(path, measure, *options):
    """By folded stack, as `go tool pprof` lists them."""
    unit = "ns" if measure in ("cpu", "off_cpu", "wall", "delay") else "minimum"
    unit = "B" if measure.endswith("_space") else unit
    stacks = Counter()
    text = pprof(path, "-traces", f"-sample_index={measure}", f"-unit={unit}", *options)
    for trace in re.split(r"-{11}\+-+\n", text)[1:-1]:
        lines = [line for line in trace.splitlines() if not re.match(r" *\w+:  ", line)]
        value, leaf = re.fullmatch(r" *(\d+)\w* +(.*)", lines[0]).groups()
        names = [name.strip().removesuffix(" (inline)") for name in [leaf, *lines[1:]]]
        stacks[";".join(reversed(names))] += int(value)
    return +stacks


@functools.cache
def otlp_service():
    """OpenTelemetry's own definitions, from its package for Python."""
    if not (OTLP_SCHEMA / "opentelemetry").exists():
        raise unittest.SkipTest(
            "needs opentelemetry-proto, which scripts/test installs with micromamba"
        )
    sys.path.append(str(OTLP_SCHEMA))
    return importlib.import_module(
        "opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2"
    )


def protoc_decode(body):
    need("protoc")
    descriptors = importlib.import_module("google.protobuf.descriptor_pb2").FileDescriptorSet()
    request = otlp_service().ExportProfilesServiceRequest.DESCRIPTOR
    files = [request.file]
    for file in files:
        files += [each for each in file.dependencies if each not in files]
        file.CopyToProto(descriptors.file.add())
    schema = write("schema", descriptors.SerializeToString())
    options = f"--descriptor_set_in={schema}", f"--decode={request.full_name}"
    return run("protoc", *options, input=body, text=False, cwd=scratch()).stdout.decode()


def value_of(value):
    return getattr(value, value.WhichOneof("value"))


def check_dictionary(dictionary):
    """What profiles.proto demands of every table."""
    assert dictionary.string_table[0] == ""
    assert len(set(dictionary.string_table)) == len(dictionary.string_table)
    assert (dictionary.link_table[0].trace_id, dictionary.link_table[0].span_id) == (
        bytes(16),
        bytes(8),
    )
    for name in "mapping", "location", "function", "attribute", "stack":
        items = [item.SerializeToString() for item in getattr(dictionary, f"{name}_table")]
        assert items[0] == b"" and len(set(items)) == len(items), name
    for location in dictionary.location_table:
        mapping = dictionary.mapping_table[location.mapping_index]
        assert (
            not location.mapping_index
            or mapping.memory_start <= location.address <= mapping.memory_limit
        )


def otlp_profiles(body):
    """Each profile of a sound request: its resource, measure, and values by folded stack."""
    request = otlp_service().ExportProfilesServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert len(request.SerializeToString()) == size, "it has unknown fields"
    tables = request.dictionary
    check_dictionary(tables)
    text = tables.string_table

    def folded(stack):
        lines = [line for at in stack.location_indices for line in tables.location_table[at].lines]
        return ";".join(
            text[tables.function_table[line.function_index].name_strindex]
            for line in reversed(lines)
        )

    profiles = []
    for resource in request.resource_profiles:
        labels = {pair.key: value_of(pair.value) for pair in resource.resource.attributes}
        assert len(labels) == len(resource.resource.attributes)
        for profile in (each for scope in resource.scope_profiles for each in scope.profiles):
            stacks, identities, attributes = Counter(), set(), set()
            for sample in profile.samples:
                pairs = [tables.attribute_table[index] for index in sample.attribute_indices]
                assert len({pair.key_strindex for pair in pairs}) == len(pairs) and sample.values
                attributes |= {(text[pair.key_strindex], value_of(pair.value)) for pair in pairs}
                identities.add((sample.stack_index, frozenset(sample.attribute_indices)))
                stacks[folded(tables.stack_table[sample.stack_index])] += sum(sample.values)
            assert len(identities) == len(profile.samples) and len(profile.profile_id) == 16
            measure = (
                text[profile.sample_type.type_strindex],
                text[profile.sample_type.unit_strindex],
            )
            span = profile.time_unix_nano, profile.time_unix_nano + profile.duration_nano
            period_type = profile.period_type
            profiles.append(
                {
                    "labels": labels,
                    "measure": measure,
                    "period": profile.period,
                    "period_type": (
                        text[period_type.type_strindex],
                        text[period_type.unit_strindex],
                    ),
                    "stacks": stacks,
                    "attributes": attributes,
                    "span": span,
                    "id": profile.profile_id,
                }
            )
    return profiles
