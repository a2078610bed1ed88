package planner

import "github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"

// The functions here spell values as bytes, so that equal values share a map entry.

func appendText(key []byte, text string) []byte {
	return append(dense.AppendInt(key, len(text)), text...)
}

func appendTexts(key []byte, texts []string) []byte {
	key = dense.AppendInt(key, len(texts))
	for _, text := range texts {
		key = appendText(key, text)
	}
	return key
}

func (r Requirement) appendKey(key []byte) []byte {
	return appendTexts(appendText(appendText(key, r.Key), string(r.Operator)), r.Values)
}

func (t Term) appendKey(key []byte) []byte {
	key = dense.AppendInt(key, len(t))
	for _, r := range t {
		key = r.appendKey(key)
	}
	return key
}

// appendKey starts with a negative number, which no requirement's key does.
func (s Selector) appendKey(key []byte) []byte {
	for _, clause := range s {
		key = dense.AppendInt(key, -1-len(clause.AnyOf))
		for _, term := range clause.AnyOf {
			key = term.appendKey(key)
		}
	}
	return key
}

// listIDs numbers lists of texts, so that equal lists get one number. It reads a slice only the first time that it sees it.
type listIDs struct {
	bySlice map[sliceID]int
	byText  map[string]int
}

type sliceID struct {
	first  *string
	length int
}

// appendKey spells a short list, and gives the number of a long one as a negative length.
func (ids *listIDs) appendKey(key []byte, texts []string) []byte {
	if len(texts) <= 1 {
		return appendTexts(key, texts)
	}
	if ids.bySlice == nil {
		ids.bySlice, ids.byText = map[sliceID]int{}, map[string]int{}
	}
	slice := sliceID{&texts[0], len(texts)}
	if ids.bySlice[slice] == 0 {
		spelled := string(appendTexts(nil, texts))
		if ids.byText[spelled] == 0 {
			ids.byText[spelled] = len(ids.bySlice) + 1
		}
		ids.bySlice[slice] = ids.byText[spelled]
	}
	return dense.AppendInt(key, -ids.bySlice[slice])
}
