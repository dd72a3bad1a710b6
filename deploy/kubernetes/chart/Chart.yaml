apiVersion: v2
name: netdrift
description: Reports how each node's network has drifted, and which process changed it
type: application
version: 0.2.0
appVersion: 0.2.0
