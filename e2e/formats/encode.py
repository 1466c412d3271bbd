"""Prints records as Confluent's serializers and the CloudEvents SDK write them.

The output is one JSON object: `registry` maps a registry's paths to its answers, and `records` and
`cloudEvents` are lists of Kafka records. All bytes are in base64.
"""

import base64
import importlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import grpc_tools
from cloudevents.core.bindings.kafka import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

HERE = Path(__file__).parent
TIME = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
# Past 2^53, where a double would round it.
USER = 9007199254740993
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}

Record = dict[str, Any]
Serializer = Callable[[Any, SerializationContext], Any]

registry = SchemaRegistryClient.new_client({"url": "mock://"})


def record(
    key: bytes | None, value: bytes, headers: Iterable[tuple[str, bytes]]
) -> Record:
    def text(data: bytes) -> str:
        return base64.b64encode(data).decode()

    return {
        "key": key and text(key),
        "value": text(value),
        "headers": [(name, text(data)) for name, data in headers],
    }


def serialize(
    topic: str, key: bytes | None, serializer: Serializer, value: object
) -> Record:
    headers: list[Any] = []
    data = serializer(value, SerializationContext(topic, MessageField.VALUE, headers))
    return record(key, data, headers)


def avro_type(name: str, **fields: object) -> str:
    namespace, name = name.split(".")
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps(
        {"type": "record", "namespace": namespace, "name": name, "fields": listed}
    )


def avro_reference(name: str, schema: Schema) -> SchemaReference:
    registry.register_schema(name, schema)
    return SchemaReference(name, name, 1)


def avro_key(schema: str, value: object) -> bytes | None:
    context = SerializationContext("avro", MessageField.KEY)
    key: bytes | None = AvroSerializer(registry, schema)(value, context)
    return key


def avro() -> Iterator[Record]:
    address = avro_reference(
        "places.Address", Schema(avro_type("places.Address", city="string"))
    )
    customer = Schema(
        avro_type("people.Customer", address="places.Address"), "AVRO", [address]
    )
    fields = avro_type(
        "shop.Order",
        n="int",
        user="long",
        note=["null", "string"],
        status={"type": "enum", "name": "Status", "symbols": ["PLACED", "SHIPPED"]},
        before=["null", "Status"],
        customer="people.Customer",
        total={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        weight="float",
        isGift="boolean",
        id={"type": "string", "logicalType": "uuid"},
        placedAt={"type": "long", "logicalType": "timestamp-millis"},
        due={"type": "int", "logicalType": "date"},
        seal={"type": "fixed", "name": "Seal", "size": 2},
        parts={"type": "map", "values": {"type": "array", "items": "double"}},
    )
    schema = Schema(fields, "AVRO", [avro_reference("people.Customer", customer)])
    order = {
        "user": USER,
        "note": 'Say "hé"',
        "status": "SHIPPED",
        "before": None,
        "customer": {"address": {"city": "Oslo"}},
        "total": Decimal("-12.50"),
        "weight": 0.1,
        "isGift": True,
        "id": UUID(int=1),
        "placedAt": TIME,
        "due": date(1969, 12, 31),
        "seal": b"\xff\x00",
        "parts": {"a": [1.5, 2.5], "b": []},
    }
    key = avro_key(avro_type("shop.Key", id="long"), {"id": 7})
    yield serialize("avro", key, AvroSerializer(registry, schema), {"n": 1, **order})
    in_header = AvroSerializer(registry, schema, conf=IN_HEADER)
    yield serialize("avro", avro_key('"string"', "7"), in_header, {"n": 2, **order})


def protobuf() -> Iterator[Record]:
    tools = Path(grpc_tools.__path__[0])
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"-I{path}" for path in (HERE, tools / "_proto", tools.parent)]
        protoc.main(
            ["", *paths, f"--python_out={folder}", "order.proto", "customer.proto"]
        )
        sys.path.append(folder)
        kind = importlib.import_module("order_pb2").Events.Order
    order = {
        "user_id": USER,
        "customer": {"full_name": "Ada"},
        "placed_at": TIME,
        "total": {"currency_code": "EUR", "units": 12},
    }
    yield serialize(
        "protobuf", b"7", ProtobufSerializer(kind, registry), kind(n=3, **order)
    )
    in_header = ProtobufSerializer(kind, registry, IN_HEADER)
    # A key that is a Java long starts as a frame does.
    yield serialize("protobuf", (7).to_bytes(8), in_header, kind(n=4, **order))


def json_schema() -> Iterator[Record]:
    serializer = JSONSerializer(
        json.dumps({"title": "Order", "type": "object"}), registry
    )
    yield serialize("json", b"8", serializer, {"n": 5, "user": USER})


def cloud_events() -> Iterator[Record]:
    attributes = {"id": "a", "source": "/shop", "type": "order.placed", "time": TIME}
    extensions = {"datacontenttype": "application/json", "partitionkey": "7"}
    data = {"user": USER}
    for to_message in (to_structured_event, to_binary_event):
        for content in (data, json.dumps(data).encode()):
            message = to_message(CloudEvent({**attributes, **extensions}, content))
            yield record(b"7", message.value, message.headers.items())


def answers() -> Iterator[tuple[str, object]]:
    for subject in registry.get_subjects():
        for version in registry.get_versions(subject):
            found = registry.get_version(subject, version)
            answer = found.schema.to_dict()
            if found.schema.schema_type == "PROTOBUF":
                # The serializer uploads descriptors, and a registry answers with their text.
                file = subject if subject.endswith(".proto") else "order.proto"
                answer["schema"] = (HERE / file).read_text()
            yield f"/schemas/ids/{found.schema_id}", answer
            yield f"/schemas/guids/{found.guid}", answer
            yield (
                f"/subjects/{subject}/versions/{version}",
                {**answer, "id": found.schema_id},
            )


if __name__ == "__main__":
    records = [*avro(), *protobuf(), *json_schema()]
    output = {
        "registry": dict(answers()),
        "records": records,
        "cloudEvents": [*cloud_events()],
    }
    json.dump(output, sys.stdout)
