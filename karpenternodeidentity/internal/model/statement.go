package model

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// LocateStatement returns the source of reason.Statement in p, or the source of p if the statement is not found.
func (p *Policy) LocateStatement(reason iam.Reason) Source {
	if reason.Statement == nil {
		return p.Source
	}
	for i, statement := range document.GetList(p.Body, "Statement") {
		if label := reason.Statement.Label; label == document.GetString(statement, "Sid") || label == fmt.Sprint("#", i+1) {
			return p.Child("Statement", i)
		}
	}
	return p.Source
}

// NewAllowPolicy returns a policy with a single Allow statement. element is "Action" or "NotAction".
func NewAllowPolicy(name, element string, actions []string, resource string) iam.Policy {
	policy, _ := iam.Parse(name, document.Object{ // This document is always valid.
		"Statement": document.Object{"Effect": "Allow", element: document.ToAnySlice(actions), "Resource": resource},
	})
	return policy
}
