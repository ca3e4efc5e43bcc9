apiVersion: v2
name: amd-exporter
description: Prometheus and OpenTelemetry exporter for AMD GPUs and CPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.26.0-0"
keywords: [amd, gpu, prometheus, rocm, monitoring]
