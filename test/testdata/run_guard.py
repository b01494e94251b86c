"""Usage: run_guard.py HANDLER_DIRECTORY. Reads requests as a JSON list, and prints the handler's reason for each, or ""."""

import json
import sys
from fnmatch import fnmatchcase
from typing import Any

sys.path.insert(0, sys.argv[1])
import handler  # noqa: E402


class FakeClient:
    """Serves the handler's calls to CloudFormation, EC2 and EKS from one request."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.profile_pattern = ""
        self.meta = self.events = self

    def register(self, *_: object) -> None:
        pass

    def describe_stacks(self, **_: object) -> dict[str, Any]:
        return {"Stacks": [{"StackStatus": "UPDATE_IN_PROGRESS"}]}

    def describe_access_entry(self, principalArn: str, **_: object) -> None:  # noqa: N803
        if principalArn not in self.request["EntryPrincipals"]:
            raise LookupError(f"no access entry for {principalArn}")

    def get_paginator(self, _operation: str) -> "FakeClient":
        return self

    def paginate(self, Filters: list[dict[str, Any]], **_: object) -> "FakeClient":  # noqa: N803
        self.profile_pattern = Filters[0]["Values"][0]
        return self

    def search(self, _expression: str) -> list[dict[str, Any]]:
        cluster_tag = {"Key": "eks:eks-cluster-name", "Value": self.request["ClusterName"]}
        return [
            {"InstanceId": f"i-{pool}", "Tags": [cluster_tag, {"Key": "karpenter.sh/nodepool", "Value": pool}]}
            for pool, profile in self.request["ProfileByPool"].items()
            if fnmatchcase(f"instance-profile/{profile}", self.profile_pattern)
        ]


def run_handler(request: dict[str, Any]) -> str:
    handler.create_client = lambda _service: FakeClient(request)
    handler.find_physical_id = lambda logical_path: request["PhysicalIDs"].get(logical_path, "")
    event = {"StackId": "stack", "RequestId": "request", "LogicalResourceId": "guard", "RequestType": "Create"}
    event["ResourceProperties"] = request["NewProperties"]
    if request["OldProperties"]:
        event |= {"RequestType": "Update", "OldResourceProperties": request["OldProperties"]}
    return str(handler.build_response(event).get("Reason", ""))


json.dump([run_handler(request) for request in json.load(sys.stdin)], sys.stdout)
