"""device_plugin.py HEALTH_SOCKET   Stand in for AMD's device plugin: offer the kubelet the GPUs that the socket calls healthy."""

import sys
import time
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import deviceplugin_pb2 as api
import deviceplugin_pb2_grpc as rpc
import grpc
from google.protobuf import empty_pb2
from health_client import message_classes

SOCKETS = "unix:///var/lib/kubelet/device-plugins/"
STATES = message_classes()["metricssvc.GPUStateResponse"]


class Plugin(rpc.DevicePluginServicer):
    def GetDevicePluginOptions(self, request: Any, context: Any) -> Any:
        return api.DevicePluginOptions()

    def ListAndWatch(self, request: Any, context: Any) -> Iterator[Any]:
        with grpc.insecure_channel(f"unix://{sys.argv[1]}") as channel:
            ask = channel.unary_unary("/metricssvc.MetricsService/List", response_deserializer=STATES.FromString)
            while True:
                states = ask(empty_pb2.Empty().SerializeToString(), timeout=30).GPUState
                yield api.ListAndWatchResponse(devices=[api.Device(ID=each.Device, health=each.Health.title()) for each in states])
                time.sleep(1)

    def Allocate(self, request: Any, context: Any) -> Any:
        return api.AllocateResponse(container_responses=[api.ContainerAllocateResponse() for _ in request.container_requests])


def main() -> None:
    server = grpc.server(futures.ThreadPoolExecutor(4))
    rpc.add_DevicePluginServicer_to_server(Plugin(), server)
    server.add_insecure_port(SOCKETS + "with-health.sock")
    server.start()
    registration = api.RegisterRequest(version="v1beta1", endpoint="with-health.sock", resource_name="amd.com/gpu")
    rpc.RegistrationStub(grpc.insecure_channel(SOCKETS + "kubelet.sock")).Register(registration, timeout=60)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
