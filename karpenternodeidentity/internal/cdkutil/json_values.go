package cdkutil

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// CopyObject returns a deep copy of value as a JSON object, which is empty for nil. It rejects any other JSON type.
func (d *Diagnostics) CopyObject(field string, value any) document.Object {
	copied, err := copyAsJSON(reflect.ValueOf(value), 0)
	if err == nil && copied != nil && document.GetObject(copied) == nil {
		err = fmt.Errorf("a %T is not a JSON object", value)
	}
	if err != nil {
		d.AddError(field, "%v; use a map, or a value that marshals to a JSON object", err)
	}
	if object := document.GetObject(copied); object != nil {
		return object
	}
	return document.Object{}
}

// copyAsJSON copies v as a JSON round trip would, but preserves CDK resolvables, which would marshal as {}.
func copyAsJSON(v reflect.Value, depth int) (out any, err error) {
	if !v.IsValid() {
		return nil, nil
	}
	_, marshals := v.Interface().(json.Marshaler)
	_, resolves := v.Interface().(awscdk.IResolvable)
	switch kind := v.Kind(); {
	case depth > document.MaxDepth:
		return nil, errors.New("the value contains a reference cycle")
	case (kind == reflect.Pointer || kind == reflect.Interface || kind == reflect.Map || kind == reflect.Slice) && v.IsNil():
		return nil, nil
	case resolves:
		return v.Interface(), nil
	case isProxy(v):
		return nil, fmt.Errorf("the value contains a CDK %s, which cannot be marshaled to JSON", strings.TrimPrefix(v.Type().Name(), proxyPrefix))
	case marshals:
	case kind == reflect.Interface, kind == reflect.Pointer && (v.Elem().Kind() != reflect.Struct || isProxy(v.Elem())):
		return copyAsJSON(v.Elem(), depth+1)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		object := document.Object{}
		for items := v.MapRange(); err == nil && items.Next(); {
			object[items.Key().String()], err = copyAsJSON(items.Value(), depth+1)
		}
		return object, err
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		list := make([]any, v.Len())
		for i := 0; err == nil && i < len(list); i++ {
			list[i], err = copyAsJSON(v.Index(i), depth+1)
		}
		return list, err
	}
	if v.CanAddr() { // MarshalJSON may have a pointer receiver.
		v = v.Addr()
	}
	data, err := json.Marshal(v.Interface())
	if err == nil {
		err = json.Unmarshal(data, &out)
	}
	return out, err
}

// proxyPrefix is the name prefix of the Go types that jsii generates for CDK objects.
const proxyPrefix = "jsiiProxy_"

func isProxy(v reflect.Value) bool { return strings.HasPrefix(v.Type().Name(), proxyPrefix) }

// CloneObject returns a deep copy of an object returned by [Diagnostics.CopyObject].
func CloneObject(object document.Object) document.Object {
	copied, _ := copyAsJSON(reflect.ValueOf(object), 0) // CopyObject has already copied it without error.
	return document.GetObject(copied)
}

// ReplaceNulls replaces each null in v with replacement, or removes it if replacement is nil.
func ReplaceNulls(v, replacement any) any {
	switch v := v.(type) {
	case nil:
		return replacement
	case document.Object:
		for key, value := range v {
			v[key] = ReplaceNulls(value, replacement)
			if v[key] == nil {
				delete(v, key)
			}
		}
	case []any:
		kept := v[:0]
		for _, item := range v {
			if replaced := ReplaceNulls(item, replacement); replaced != nil {
				kept = append(kept, replaced)
			}
		}
		return kept
	}
	return v
}

// EnsureObject returns the object at parent[key], creating it if it is missing. It rejects a value of another type.
func (d *Diagnostics) EnsureObject(field string, parent document.Object, key string) document.Object {
	if parent[key] == nil {
		parent[key] = document.Object{}
	}
	if document.GetObject(parent, key) == nil {
		d.AddError(field, "%s is not an object; use a map", key)
		return document.Object{}
	}
	return document.GetObject(parent, key)
}
