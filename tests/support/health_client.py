"""health_client.py SOCKET METHOD [ID...]   Call DME's health service, and print each state as a line of JSON."""

import json
import sys
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, empty_pb2, json_format, message_factory

MESSAGES = {
    "GPUGetRequest": ["ID*"],
    "GPUState": ["ID", "UUID", "Health", "AssociatedWorkload*", "Device"],
    "GPUStateResponse": ["GPUState*"],
}


def message_classes() -> dict[str, Any]:
    """Fields are numbered in order. A star marks a repeated one, and all but GPUState are strings."""
    file = descriptor_pb2.FileDescriptorProto(name="health.proto", package="metricssvc", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, written in enumerate(fields, 1):
            field = message.field.add(name=written.rstrip("*"), number=number)
            field.label = field.LABEL_REPEATED if written.endswith("*") else field.LABEL_OPTIONAL
            field.type = field.TYPE_STRING
            if field.name in MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".metricssvc.{field.name}"
    return message_factory.GetMessages([file])


def main(socket: str, method: str, *ids: str) -> None:
    classes = message_classes()
    request = empty_pb2.Empty() if method == "List" else classes["metricssvc.GPUGetRequest"](ID=ids)
    with grpc.insecure_channel(f"unix://{socket}") as channel:
        reply = channel.unary_unary(f"/metricssvc.MetricsService/{method}")(request.SerializeToString(), timeout=30)
    for state in classes["metricssvc.GPUStateResponse"].FromString(reply).GPUState:
        print(json.dumps(json_format.MessageToDict(state, preserving_proto_field_name=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
