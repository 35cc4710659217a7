apiVersion: v2
name: fedwright
description: Train one medical image classifier across hospitals while every image stays home.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
