"""Tests the handler against an in-memory account. The end-to-end tests run it with the real SDK."""

import json
import os
import threading
import time
import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from typing import Any
from unittest import mock

import handler
from handler import Json

RELEASE = {"Kind": "Release", "Name": "karpenter", "Cluster": "demo", "LogicalId": "Chart", "Replacing": "kube-system/karpenter"}
CLASS = {"Kind": "NodeClass", "Name": "web", "Cluster": "demo", "LogicalId": "Class", "Profile": "<Profile>"}
POOL = {"Kind": "NodePool", "Name": "web", "Cluster": "demo", "LogicalId": "Pool"}
PROFILE = {"Kind": "InstanceProfile", "LogicalId": "Profile", "Profile": "<Profile>", "Replacing": "/ Main:Role/"}
ENTRY = {"Kind": "AccessEntry", "Name": "Main:Role/", "Cluster": "demo", "LogicalId": "Entry", "Profile": "<Profile>"}
MAPPING = {"Kind": "AwsAuthMapping", "Name": "Main:Role/", "Cluster": "demo", "Profile": "<Profile>"}
OWN_ENTRY = ENTRY | {"Name": "own", "LogicalId": "OwnEntry", "Profile": "own", "Principal": "arn:role/own", "ClusterName": "demo"}
PROVIDER = {"Kind": "OIDCProvider", "LogicalId": "Provider"}
CONTROLLER = {"Kind": "ControllerRole", "Name": "Main:Controller/", "Cluster": "demo"}
INSTALLED = {"Revisions": "List:sh.helm.release.v1.karpenter.v3"}
RETAIN, ADOPT, RENAMED = {"Policy": "Retain"}, {"Policy": "Adopt"}, {"LogicalId": "Renamed"}
NODE_TAGS = {"karpenter.sh/nodepool": "web", "eks:eks-cluster-name": "demo"}


@dataclass
class Account:
    """Stands for every AWS client. It has one instance, with the profile "deployed-profile"."""

    status: str = "UPDATE_IN_PROGRESS"
    tags: dict[str, str] = field(default_factory=NODE_TAGS.copy)
    is_auto_mode: bool = False
    has_own_entry: bool = False
    error: Exception | None = None
    services: list[str] = field(default_factory=list)
    query: dict[str, str] = field(default_factory=dict)

    def create_client(self, service: str) -> "Account":
        self.services.append(service)
        if self.error:
            raise self.error
        return self

    @property
    def meta(self) -> SimpleNamespace:
        def register(_event: str, callback: Callable[..., None]) -> None:
            callback(params={"body": self.query})

        return SimpleNamespace(events=SimpleNamespace(register=register))

    def get_paginator(self, operation: str) -> SimpleNamespace:
        return SimpleNamespace(paginate=lambda **arguments: SimpleNamespace(search=lambda _: getattr(self, operation)(arguments)))

    def list_stack_resources(self, arguments: Json) -> Iterator[Json]:
        stacks = {"root": {"Profile": "deployed-profile", "Chart": "chart", "Team": "nested"}, "nested": {"Inner": "deployed-profile"}}
        for logical_id, physical_id in stacks[arguments["StackName"]].items():
            yield {"LogicalResourceId": logical_id, "PhysicalResourceId": physical_id}

    def describe_instances(self, arguments: Json) -> Iterator[Json]:
        is_visible = not self.is_auto_mode or self.query.get("IncludeManagedResources") == "true"
        if is_visible and fnmatchcase("arn:instance-profile/path/deployed-profile", arguments["Filters"][0]["Values"][0]):
            yield {"InstanceId": "i-1", "Tags": [{"Key": key, "Value": value} for key, value in self.tags.items()]}

    def describe_stacks(self, **_: str) -> Json:
        return {"Stacks": [{"StackStatus": self.status}]}

    def describe_access_entry(self, **_: str) -> None:
        if not self.has_own_entry:
            raise LookupError("ResourceNotFoundException")


@dataclass
class Case:
    name: str
    # None makes the event a Create.
    old: list[dict[str, str]] | None
    new: list[dict[str, str]]
    # The code of the rejection, or "" if the update passes.
    expected: str = ""
    declared: str = ""
    allowed: list[str] = field(default_factory=list)
    account: Account = field(default_factory=Account)

    def build_event(self) -> Json:
        properties = {"Resources": self.new, "Declared": [{"Cluster": "demo", "Items": self.declared}], "Allowed": self.allowed}
        event = {
            "RequestType": "Create",
            "StackId": "root",
            "RequestId": "1",
            "LogicalResourceId": "Guard",
            "ResourceProperties": properties,
        }
        if self.old is None:
            return event
        return event | {"RequestType": "Update", "PhysicalResourceId": "old", "OldResourceProperties": {"Resources": self.old}}


CASES = [
    Case("pool removed", [POOL], []),
    Case("pool renamed", [POOL], [POOL | RENAMED | {"Name": "other"}]),
    Case("new logical id", [POOL], [POOL | RENAMED], "still-declared"),
    Case("new logical id, retained only now", [POOL], [POOL | RENAMED | ADOPT], "still-declared"),
    Case("new logical id, retained", [RELEASE | RETAIN], [RELEASE | RENAMED | RETAIN], "rollback-deletes"),
    Case("new logical id, retained and adopted", [RELEASE | RETAIN], [RELEASE | RENAMED | ADOPT]),
    Case("moved to another stack", [POOL], [], "still-declared", declared="NodeClass/web NodePool/web"),
    Case("moved to another stack, retained", [POOL | RETAIN], [], declared="NodePool/web"),
    Case("removed while another cluster keeps its own", [POOL | {"Cluster": "other"}, POOL | RENAMED], [POOL | RENAMED]),
    Case("a whole Karpenter moved", [ENTRY, PROFILE, RELEASE], [], "still-declared", declared="Release/karpenter"),
    Case("another cluster", [POOL], [POOL | {"Cluster": "other"}], "cluster-changed"),
    Case("another namespace", [RELEASE], [RELEASE | {"Replacing": "karpenter/karpenter"}], "still-declared"),
    Case("another namespace, retained", [RELEASE | RETAIN], [RELEASE | RETAIN | {"Replacing": "karpenter/karpenter"}]),
    Case("profile removed", [PROFILE, POOL], [POOL], "identity-in-use"),
    Case("profile removed from a nested stack", [PROFILE | {"Profile": "<Team/Inner>"}], [], "identity-in-use"),
    Case("profile removed that was never deployed", [PROFILE | {"Profile": "<Conditional>"}], []),
    Case("profile removed with its pool", [PROFILE, ENTRY, CLASS, POOL], []),
    Case("profile removed, and its pool retained", [PROFILE, POOL | RETAIN], [], "identity-in-use"),
    Case("profile removed that no node has", [PROFILE], [], account=Account(tags={"aws:autoscaling:groupName": "web"})),
    Case("profile retained", [PROFILE | RETAIN], []),
    Case("role of a retained profile replaced", [PROFILE | RETAIN], [PROFILE | RETAIN | {"Replacing": "/ other"}], "identity-in-use"),
    Case("entry removed", [ENTRY], [], "identity-in-use"),
    Case("entry removed whose profile is unknown", [ENTRY | {"Profile": "?expression"}], [], "identity-in-use"),
    Case("entry removed from another cluster", [ENTRY | {"Cluster": "other"}], []),
    Case("entry left to a node group", [ENTRY], [], "access-still-needed", declared="AccessEntry/Main:Role/", account=Account(tags={})),
    Case("mapping removed", [MAPPING], [], "identity-in-use"),
    Case("mapping becomes an entry", [MAPPING], [ENTRY]),
    Case(
        "entry removed in Auto Mode",
        [ENTRY | {"AutoMode": "true"}],
        [],
        "identity-in-use",
        account=Account(is_auto_mode=True, tags={"eks:kubernetes-node-pool-name": "web"}),
    ),
    Case("class gets a new identity", [CLASS], [CLASS | {"Profile": "own"}, OWN_ENTRY], "identity-not-deployed"),
    Case(
        "adopted class gets a new identity",
        [CLASS | {"Policy": "Retain"}],
        [CLASS | RENAMED | ADOPT | {"Profile": "own"}, OWN_ENTRY],
        "identity-not-deployed",
    ),
    Case("class gets a deployed identity", [CLASS, OWN_ENTRY], [CLASS | {"Profile": "own"}, OWN_ENTRY]),
    Case(
        "pool gets a class with a new mapping",
        [POOL | {"Profile": "<Profile>"}],
        [POOL | {"Profile": "own"}, MAPPING | {"Profile": "own"}],
        "identity-not-deployed",
    ),
    Case("pool gets a class with a new entry", [POOL | {"Profile": "<Profile>"}], [POOL | {"Profile": "own"}, OWN_ENTRY]),
    Case("class adopted by a second Karpenter", [CLASS], [CLASS | RETAIN, CLASS | RENAMED | ADOPT | {"Profile": "own"}, OWN_ENTRY]),
    Case("entry of another stack", None, [OWN_ENTRY], "entry-exists", account=Account(has_own_entry=True)),
    Case("entry of this stack", None, [OWN_ENTRY | {"LogicalId": "Profile"}], account=Account(has_own_entry=True)),
    Case("release not installed", None, [RELEASE | RENAMED | {"Revisions": "List:"}]),
    Case("release of another owner", None, [RELEASE | RENAMED | INSTALLED], "release-installed"),
    Case("release adopted", None, [RELEASE | RENAMED | INSTALLED | ADOPT]),
    Case("release of this stack", None, [RELEASE | INSTALLED]),
    Case("provider removed", [PROVIDER | {"Required": "true"}], [], "oidc-provider"),
    Case("provider kept", [PROVIDER | {"Required": "true"}], [PROVIDER]),
    Case("provider of the user's removed", [PROVIDER], []),
    Case("provider removed on request", [PROVIDER | {"Required": "true"}], [], allowed=["OIDCProvider"]),
    Case("controller role replaced", [CONTROLLER], [CONTROLLER | {"Name": "other"}], "controller-role"),
    Case("controller role no longer shared", [CONTROLLER], []),
    Case("another kind allowed", [POOL], [POOL | RENAMED], "still-declared", allowed=["OIDCProvider"]),
    Case("field of a newer release", [POOL | {"Future": "x"}], [POOL]),
    Case("rollback", [POOL], [POOL | RENAMED], account=Account(status="UPDATE_ROLLBACK_IN_PROGRESS")),
    Case("API denied", [PROFILE], [], "undecided", account=Account(error=PermissionError("AccessDenied"))),
]


def respond(event: Json, account: Account) -> Json:
    with mock.patch.object(handler, "create_client", account.create_client), mock.patch.dict(os.environ, STACK_ID="root"):
        return handler.build_response(event)


class HandlerTest(unittest.TestCase):
    def test_decisions(self) -> None:
        for case in CASES:
            with self.subTest(case.name):
                response = respond(case.build_event(), case.account)
                self.assertEqual(response["Status"], "FAILED" if case.expected else "SUCCESS", response)
                if case.expected:
                    self.assertRegex(response["Reason"], rf"^KarpenterUpdateGuard: \[{case.expected}\] .*#{case.expected}$")

    def test_ordinary_update_calls_no_api(self) -> None:
        deployed = [RELEASE, CLASS, POOL, PROFILE, ENTRY]
        added = [POOL | RENAMED | {"Name": "batch"}, PROFILE | RENAMED]
        account = Account()
        self.assertEqual(respond(Case("", deployed, deployed + added).build_event(), account)["Status"], "SUCCESS")
        self.assertEqual(account.services, [])

    def test_rollback_and_deletion_pass_when_every_api_fails(self) -> None:
        account = Account(error=PermissionError("AccessDenied"))
        created = respond(Case("", None, [POOL]).build_event(), account)
        physical_id = {"PhysicalResourceId": created["PhysicalResourceId"]}
        rejected = respond(Case("", [POOL], [POOL | RENAMED]).build_event() | physical_id, account)
        self.assertEqual((rejected["Status"], rejected["PhysicalResourceId"]), ("FAILED", created["PhysicalResourceId"]))
        rollback = Case("", [POOL | RENAMED], [POOL]).build_event() | physical_id
        self.assertEqual(respond(rollback, account)["Status"], "SUCCESS")
        deletion = Case("", [POOL], [POOL | RENAMED]).build_event() | {"RequestType": "Delete"}
        self.assertEqual(respond(deletion, account)["Status"], "SUCCESS")

    def test_api_that_hangs_is_undecided(self) -> None:
        with (
            mock.patch.object(handler, "DECISION_TIMEOUT_SECONDS", 1),
            mock.patch.object(handler, "find_instance", lambda *_: time.sleep(60)),
        ):
            self.assertIn("[undecided]", respond(Case("", [PROFILE], []).build_event(), Account())["Reason"])

    def test_response_is_sent(self) -> None:
        bodies: list[Any] = []

        class Receiver(BaseHTTPRequestHandler):
            def do_PUT(self) -> None:
                bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response_only(200)
                self.end_headers()

        with HTTPServer(("127.0.0.1", 0), Receiver) as server, mock.patch.dict(os.environ, no_proxy="127.0.0.1"):
            threading.Thread(target=server.handle_request, daemon=True).start()
            handler.handler(Case("", None, [POOL]).build_event() | {"ResponseURL": f"http://127.0.0.1:{server.server_port}/"}, None)
        self.assertEqual([(body["Status"], body["RequestId"]) for body in bodies], [("SUCCESS", "1")])
