package cdkutil

import (
	"fmt"
	"slices"

	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
)

// Namespace is the prefix of the acknowledgement id of a warning (":id") or a finding ("::rule").
const Namespace = "KarpenterIdentity"

type warning struct{ id, message string }

type deferredWarning struct {
	warning
	construct constructs.Construct
}

// AddWarning adds a warning annotation to c, a construct in the view's stack.
func (v View) AddWarning(c constructs.Construct, id, format string, args ...any) {
	v.emitWarning(c, warning{id, fmt.Sprintf(format, args...)})
}

func (v View) emitWarning(c constructs.Construct, w warning) {
	if !v.isFinal && slices.ContainsFunc(FindTokens(w.message), v.stack.App.isOpaque) {
		v.stack.deferredWarnings = append(v.stack.deferredWarnings, deferredWarning{w, c})
		return
	}
	core.AddWarning(c, Namespace+":"+w.id, v.FormatMessage(w.message))
}

// FlushWarnings emits the deferred warnings. It requires the final tree.
func (s *Stack) FlushWarnings() {
	for _, deferred := range s.deferredWarnings {
		s.FinalView().emitWarning(deferred.construct, deferred.warning)
	}
	s.deferredWarnings = nil
}
