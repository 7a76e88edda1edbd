# `piply run` and `piply start` apply this file first. It only points at the manifests.
version: "1"
include: manifests
