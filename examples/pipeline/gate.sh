#!/usr/bin/env bash
# gate.sh ASSEMBLY STACK... runs in cdk.out, which has karpenter-identity and accepted.txt. It fails unless deploying
# the stage over the deployed stacks is safe or accepted. READ_ROLE and STAGE_REGION select the account and region.
set -euo pipefail
shopt -s inherit_errexit
assembly=$1
shift
work=$(mktemp -d)
mkdir "$work/deployed"

credentials=$(aws sts assume-role --role-arn "$READ_ROLE" --role-session-name karpenter-diff \
	--query 'Credentials.[AccessKeyId,SecretAccessKey,SessionToken]' --output text)
read -r AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN <<<"$credentials"
export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN

cloudformation() { aws cloudformation --region "$STAGE_REGION" "$@"; }
# The Original stage is the template before transforms, as in cdk.out.
get_template() { cloudformation get-template --template-stage Original --stack-name "$@"; }

# fetch STACK FILE saves a template, and its nested templates under the file names that it references.
fetch() {
	local nested id stack file
	get_template "$1" --output json >"$work/deployed/$2"
	nested=$(cloudformation list-stack-resources --stack-name "$1" --output text \
		--query "StackResourceSummaries[?ResourceType=='AWS::CloudFormation::Stack'].[LogicalResourceId,PhysicalResourceId]")
	while read -r id stack; do
		[ -n "$id" ] || continue
		file=$(get_template "$1" --output text --query "TemplateBody.Resources.\"$id\".Metadata.\"aws:asset:path\"")
		# Without that name diff cannot match the template to its nested stack, and reports that if the nested stack changes.
		[ "$file" = None ] || fetch "$stack" "$(basename "$file")"
	done <<<"$nested"
}

first=yes
for stack in "$@"; do
	if ! status=$(cloudformation describe-stacks --stack-name "$stack" --query 'Stacks[0].StackStatus' --output text 2>"$work/error"); then
		grep -q 'does not exist' "$work/error" || { cat "$work/error" >&2 && exit 2; }
		status=ABSENT
	fi
	case $status in
	ABSENT | REVIEW_IN_PROGRESS | ROLLBACK_COMPLETE) echo '{"Resources": {}}' >"$work/deployed/$stack.json" ;;
	*)
		first=no
		fetch "$stack" "$stack.json"
		;;
	esac
done
if [ $first = yes ]; then
	echo "Nothing of $assembly is deployed yet, so there is no node to lose."
	exit 0
fi

chmod +x karpenter-identity # Pipeline artifacts do not keep file modes.
code=0
env -u COLUMNS ./karpenter-identity diff --strict "$work/deployed" "$assembly" | tee "$work/report" || code=$?
[ $code -eq 1 ] || exit $code

# The line identifies these findings and these templates, so it accepts no later change.
line="$assembly $({ cat "$work"/deployed/* && grep '^  Cause:' "$work/report" | sed "s|$work||g"; } | sha256sum | cut -c 1-16)"
if grep -qF "$line" accepted.txt; then
	echo "accepted.txt accepts this change."
	exit 0
fi
echo "If this change is intended, have a reviewer add this line to accepted.txt: $line"
exit 1
