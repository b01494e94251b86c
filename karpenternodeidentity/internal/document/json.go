package document

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
)

// newJSONDecoder replaces invalid UTF-8 with U+FFFD, so that a description in another encoding does not reject a file.
func newJSONDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true))
}

// ParseJSON is [Parse] for UTF-8 data that is a stream of JSON values.
func ParseJSON(data []byte) ([]any, error) {
	if estimateJSONValues(data) > MaxValues {
		return nil, ErrTooManyValues
	}
	decoder := newJSONDecoder(data)
	var documents []any
	for len(documents) <= MaxValues {
		value, err := decodeValue(decoder)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case errors.Is(err, errTooDeep):
			return nil, addPosition(err, data, decoder.InputOffset()-1)
		case err != nil:
			return nil, DescribeJSONError(err, data)
		}
		documents = append(documents, value)
	}
	return nil, ErrTooManyValues
}

// decodeValue decodes the next value. Unlike json.Unmarshal, it keeps the literal of each number and enforces [MaxDepth].
func decodeValue(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if decoder.StackDepth() > MaxDepth {
		return nil, errTooDeep
	}
	switch token.Kind() {
	case jsontext.KindBeginObject:
		return decodeObject(decoder)
	case jsontext.KindBeginArray:
		return decodeArray(decoder)
	case jsontext.KindString:
		return token.String(), nil
	case jsontext.KindNumber:
		return json.Number(token.String()), nil
	case jsontext.KindTrue, jsontext.KindFalse:
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

// decodeObject decodes the members of an object and its closing brace.
func decodeObject(decoder *jsontext.Decoder) (Object, error) {
	object := Object{}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == jsontext.KindEndObject {
			return object, err
		}
		key := token.String()
		if object[key], err = decodeValue(decoder); err != nil {
			return nil, err
		}
	}
}

// decodeArray decodes the elements of an array and its closing bracket.
func decodeArray(decoder *jsontext.Decoder) ([]any, error) {
	list := []any{}
	for decoder.PeekKind() != jsontext.KindEndArray {
		element, err := decodeValue(decoder)
		if err != nil {
			return nil, err
		}
		list = append(list, element)
	}
	_, err := decoder.ReadToken()
	return list, err
}

// DescribeJSONError converts a syntax error from decoding data to an error with a line number.
// For a duplicate key, that is a [DuplicateKeyError]. It returns other errors unchanged.
func DescribeJSONError(err error, data []byte) error {
	syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		line, _ := findPosition(data, syntaxErr.ByteOffset)
		return &DuplicateKeyError{Key: syntaxErr.JSONPointer.LastToken(), Line: line}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return addPosition(errors.New("unexpected end of JSON; check whether the file is truncated"), data, int64(len(data)-1))
	}
	return addPosition(fmt.Errorf("invalid JSON: %w", syntaxErr.Err), data, syntaxErr.ByteOffset)
}

func addPosition(err error, data []byte, offset int64) error {
	line, column := findPosition(data, offset)
	return fmt.Errorf("line %d, column %d: %w", line, column, err)
}

// findPosition returns the 1-based line and column of the byte at offset.
func findPosition(data []byte, offset int64) (line, column int) {
	prefix := data[:min(max(int(offset), 0), len(data))]
	return 1 + bytes.Count(prefix, []byte("\n")), len(prefix) - bytes.LastIndexByte(prefix, '\n')
}
