apiVersion: v2
name: watcher
description: Delivers broker events to GraphQL subscribers over Apollo's HTTP callback protocol
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` hook, which needs no shell in the image.
kubeVersion: ">=1.30.0-0"
