"""Rejects a stack update that would lose Karpenter nodes. It calls only read-only AWS APIs."""

import contextlib
import hashlib
import json
import os
import signal
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

Json = dict[str, Any]

GUIDE = "https://github.com/cdkkarpenteridentity/cdk-karpenter-identity/blob/main/docs/changing.md"
OBJECT_KINDS = ("Release", "NodeClass", "NodePool", "NodeOverlay")
ACCESS_KINDS = ("AccessEntry", "AwsAuthMapping")
# The new resources that a rollback removes before the nodes of a deployed class or pool have drained.
# It deletes a pool's new class, and so waits for those nodes, before it deletes a profile or an entry.
ROLLBACK_LOCKOUT_KINDS = {"NodeClass": ("InstanceProfile", *ACCESS_KINDS), "NodePool": ("AwsAuthMapping",)}
POOL_TAGS = ("karpenter.sh/nodepool", "eks:kubernetes-node-pool-name")
DECISION_TIMEOUT_SECONDS = 60
MAX_REASON_LENGTH = 1000

MESSAGES = {
    "still-declared": "would be deleted, although the app still declares it. Undo the edit, or first deploy "
    "RemovalPolicy RETAIN on it, and then repeat the edit with AdoptExisting. Moving a whole Karpenter, and changing "
    "Namespace or ReleaseName, take other steps.",
    "cluster-changed": "would move to another cluster, and its nodes would be lost. Undo the edit or, if you intend "
    "that, remove it in an earlier deployment.",
    "rollback-deletes": "is already deployed under another logical id, and a rollback would delete it. Set AdoptExisting.",
    "access-still-needed": "would be deleted or replaced, although the app still needs it. With a node group on the "
    "role, set ClusterAccessOwnEntry. With the role in a second stack, set ClusterAccessNone there. For another OS, "
    "add a second node identity with a class and a pool of its own.",
    "identity-in-use": "would be deleted or replaced while instance {} uses it. Keep the node identity, add a second "
    "one with a new node class, and give the pools that class. Remove the old identity once its nodes are gone.",
    "identity-not-deployed": "would get an identity that this update creates, so a rollback would lock out its new "
    "nodes. Deploy the identity first, without giving it to a class or a pool that has nodes.",
    "release-installed": "is already installed, and not by this stack. To take it over, first deploy RemovalPolicy "
    "RETAIN where it is now, and then set AdoptExisting on the add-on.",
    "entry-exists": "already exists, and not in this stack. Set ClusterAccess: ClusterAccessNone on the node identity.",
    "oidc-provider": "would be deleted, and other workloads may use it. To keep it, call OpenIdConnectProvider() on "
    "the cluster. To delete it, deploy with -c karpenter-identity:allowUpdate=OIDCProvider.",
    "controller-role": "would be replaced, and other stacks grant it iam:PassRole. Update all of them at once: "
    "cdk deploy --all -c karpenter-identity:allowUpdate=ControllerRole.",
}


@dataclass(frozen=True)
class Resource:
    """An item of the Resources property; guard.go describes the fields."""

    Kind: str
    Name: str = ""
    Cluster: str = ""
    LogicalId: str = ""
    Replacing: str = ""
    Policy: str = ""
    Profile: str = ""
    Principal: str = ""
    ClusterName: str = ""
    AutoMode: str = ""
    Required: str = ""
    Revisions: str = ""

    @property
    def key(self) -> tuple[str, ...]:
        return (self.Kind, self.Cluster, self.Name, self.LogicalId, self.Replacing, self.Principal)

    @property
    def subject(self) -> tuple[str, ...]:
        return (self.Kind, self.Cluster, self.Name)

    def format_problem(self, code: str, detail: str = "") -> str:
        label = " ".join(filter(None, (self.Kind, self.Name, self.LogicalId and f"({self.LogicalId})")))
        return f"[{code}] {label} {MESSAGES[code].format(detail)}"


def parse_resources(properties: Json) -> list[Resource]:
    """Skips the fields of newer releases, which a downgrade meets in the deployed properties."""
    names = Resource.__annotations__
    return [Resource(**{name: item[name] for name in item if name in names}) for item in properties.get("Resources", [])]


def create_client(service: Literal["cloudformation", "ec2", "eks"]) -> Any:
    import boto3  # An update that needs no API call must not depend on the SDK.
    from botocore.config import Config

    return boto3.client(service, config=Config(connect_timeout=4, read_timeout=8, retries={"total_max_attempts": 3}))


def find_physical_id(logical_path: str) -> str:
    """Returns the deployed id of "NestedStack/Resource" or "Resource", or "" if it is not deployed."""
    paginator = create_client("cloudformation").get_paginator("list_stack_resources")
    physical_id = os.environ["STACK_ID"]
    for logical_id in logical_path.split("/"):
        summaries = paginator.paginate(StackName=physical_id).search("StackResourceSummaries")
        physical_id = next((s.get("PhysicalResourceId", "") for s in summaries if s["LogicalResourceId"] == logical_id), "")
        if not physical_id:
            break
    return physical_id


def resolve_name(name: str) -> str:
    """Returns the deployed value of a Cluster or Profile field: "*" if it is unknown, and "" if it is not deployed."""
    if name.startswith("<"):
        return find_physical_id(name[1:-1])
    return "*" if name.startswith("?") else name


def find_instance(resource: Resource, removed_pools: list[Resource]) -> str:
    """Returns the id of a node that has resource.Profile and belongs to none of removed_pools, or ""."""
    profile = resolve_name(resource.Profile)
    if not profile:
        return ""
    cluster = resolve_name(resource.Cluster) or "*"
    excluded = [(pool.Name, resolve_name(pool.Cluster)) for pool in removed_pools]
    ec2 = create_client("ec2")
    if resource.AutoMode:  # The runtime's SDK may not know this parameter.
        ec2.meta.events.register("before-call", lambda params, **_: params["body"].update(IncludeManagedResources="true"))
    filters = [
        {"Name": "iam-instance-profile.arn", "Values": [f"*/{profile}"]},
        {"Name": "instance-state-name", "Values": ["pending", "running"]},
    ]
    pages = ec2.get_paginator("describe_instances").paginate(Filters=filters, PaginationConfig={"PageSize": 200})
    for instance in pages.search("Reservations[].Instances[]"):
        tags = {tag["Key"]: tag["Value"] for tag in instance.get("Tags", [])}
        pool = next((tags[key] for key in POOL_TAGS if key in tags), "")
        node_cluster = tags.get("eks:eks-cluster-name", cluster)
        is_removed = any(pool == name and fnmatchcase(node_cluster, pattern) for name, pattern in excluded)
        if pool and fnmatchcase(node_cluster, cluster) and not is_removed:
            return str(instance["InstanceId"])
    return ""


def has_foreign_entry(entry: Resource) -> bool:
    """Reports whether EKS has the entry and this stack does not. If that is unknown, CloudFormation finds out."""
    with contextlib.suppress(Exception):
        create_client("eks").describe_access_entry(clusterName=resolve_name(entry.ClusterName), principalArn=entry.Principal)
        return not find_physical_id(entry.LogicalId)
    return False


class Update:
    """The difference between the deployed and the new properties."""

    def __init__(self, old_properties: Json, new_properties: Json) -> None:
        old, new = parse_resources(old_properties), parse_resources(new_properties)
        self.old_by_key = {r.key: r for r in old}
        new_keys = {r.key for r in new}
        self.old_subjects = {r.subject for r in old}
        # An old class that stays in the template is no predecessor: a second Karpenter is taking over from its owner.
        self.predecessors = {r.subject: r for r in old if r.key not in new_keys}
        self.new_logical_ids = {r.LogicalId for r in new}
        self.declared = {r.subject for r in new}
        for group in new_properties.get("Declared", []):
            items = (item.partition("/") for item in group["Items"].split())
            self.declared.update((kind, group["Cluster"], name) for kind, _, name in items)
        removed = [r for r in old if r.key not in new_keys and not self.is_retained(r)]
        self.removed_pools = [r for r in removed if r.Kind == "NodePool" and r.subject not in self.declared]
        created = [r for r in new if r.key not in self.old_by_key]
        self.created_names = {(r.Kind, r.Name) for r in created}
        self.created_identities = {(r.Kind, r.Profile) for r in created}
        allowed = new_properties.get("Allowed", [])
        # A release comes first: where a whole Karpenter moves, the steps for its identity alone would not help.
        self.removed = sorted((r for r in removed if r.Kind not in allowed), key=lambda r: r.Kind != "Release")
        self.new = [r for r in new if r.Kind not in allowed]

    def is_retained(self, old: Resource) -> bool:
        # DeletionPolicy does not apply to a resource that stays in the template and is replaced.
        return bool(old.Policy) and (old.Kind in OBJECT_KINDS or old.LogicalId not in self.new_logical_ids)

    def find_problems(self) -> Iterator[str]:
        yield from filter(None, map(self.check_removed, self.removed))
        yield from filter(None, map(self.check_new, self.new))

    def check_removed(self, old: Resource) -> str:
        if old.Kind in OBJECT_KINDS:
            if old.subject in self.declared:
                return old.format_problem("still-declared")
            return old.format_problem("cluster-changed") if (old.Kind, old.Name) in self.created_names else ""
        if old.Kind == "OIDCProvider":
            return old.format_problem("oidc-provider") if old.Required else ""
        if old.Kind == "ControllerRole":
            has_successor = any((r.Kind, r.Cluster) == (old.Kind, old.Cluster) for r in self.new)
            return old.format_problem("controller-role") if has_successor else ""
        if old.Kind in ACCESS_KINDS:
            if any(kind != old.Kind and (kind, old.Cluster, old.Name) in self.declared for kind in ACCESS_KINDS):
                return ""
            if old.subject in self.declared:
                return old.format_problem("access-still-needed")
        instance_id = find_instance(old, self.removed_pools)
        return old.format_problem("identity-in-use", instance_id) if instance_id else ""

    def check_new(self, new: Resource) -> str:
        old = self.old_by_key.get(new.key) or self.predecessors.get(new.subject, new)
        kinds = ROLLBACK_LOCKOUT_KINDS.get(new.Kind, ())
        gets_new_identity = new.Profile != old.Profile and any((kind, new.Profile) in self.created_identities for kind in kinds)
        if gets_new_identity and find_instance(old, self.removed_pools):
            return new.format_problem("identity-not-deployed")
        if new.key in self.old_by_key:
            return ""
        if new.Kind == "AccessEntry" and new.Principal.startswith("arn:") and has_foreign_entry(new):
            return new.format_problem("entry-exists")
        if new.Kind not in OBJECT_KINDS or new.Policy == "Adopt":
            return ""
        if new.subject in self.old_subjects:
            is_update = any(r.LogicalId == new.LogicalId for r in self.old_by_key.values())
            return "" if is_update else new.format_problem("rollback-deletes")
        is_foreign = "sh.helm.release" in new.Revisions and not find_physical_id(new.LogicalId)
        return new.format_problem("release-installed") if is_foreign else ""


def is_reverting() -> bool:
    """Reports whether the stack is rolling back or being deleted."""
    with contextlib.suppress(Exception):
        status = create_client("cloudformation").describe_stacks(StackName=os.environ["STACK_ID"])["Stacks"][0]["StackStatus"]
        return "ROLLBACK" in status or "DELETE" in status
    return False


def raise_timeout(*_: object) -> None:
    raise TimeoutError(f"no decision after {DECISION_TIMEOUT_SECONDS} seconds")


def find_first_problem(event: Json) -> str:
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(DECISION_TIMEOUT_SECONDS)
    try:
        return next(Update(event.get("OldResourceProperties", {}), event["ResourceProperties"]).find_problems(), "")
    except Exception as error:
        return (
            f"[undecided] Cannot tell whether this update loses nodes: {str(error)[:500]}. Correct that and deploy again, "
            "or check the update with karpenter-identity diff and deploy with -c karpenter-identity:updateGuard=false."
        )
    finally:
        signal.alarm(0)


def build_response(event: Json) -> Json:
    # The physical id is a digest of the accepted properties, so the rollback of a rejected update passes without an API call.
    digest = hashlib.sha256(json.dumps(event["ResourceProperties"], sort_keys=True).encode()).hexdigest()[:32]
    response = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")}
    response |= {"Status": "SUCCESS", "PhysicalResourceId": event.get("PhysicalResourceId", digest)}
    if event["RequestType"] == "Delete" or event.get("PhysicalResourceId") == digest:
        return response
    problem = find_first_problem(event)
    if not problem or is_reverting():
        return response | {"PhysicalResourceId": digest}
    code = problem[1 : problem.index("]")]
    return response | {"Status": "FAILED", "Reason": f"KarpenterUpdateGuard: {problem[:MAX_REASON_LENGTH]} See {GUIDE}#{code}"}


def handler(event: Json, _context: object) -> None:
    body = json.dumps(build_response(event)).encode()
    request = urllib.request.Request(event["ResponseURL"], body, {"Content-Type": ""}, method="PUT")
    urllib.request.urlopen(request, timeout=10).close()  # If this raises, Lambda invokes the handler again.
