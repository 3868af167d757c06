package openapi

import (
	"encoding/json"
	"maps"
	"slices"
)

// These are the objects of OpenAPI 3.1 that the command prints, with the fields that it sets.

type document struct {
	OpenAPI    string     `json:"openapi"`
	Info       info       `json:"info"`
	Components components `json:"components"`
}

type info struct {
	Title   string `json:"title"`
	Version string `json:"version"`
}

type components struct {
	Parameters map[string]parameter `json:"parameters"`
	Headers    map[string]header    `json:"headers"`
	Responses  map[string]response  `json:"responses"`
	Schemas    map[string]*schema   `json:"schemas"`
	PathItems  map[string]pathItem  `json:"pathItems"`
}

type pathItem struct {
	Parameters []parameter `json:"parameters"`
	Get        operation   `json:"get"`
	Delete     operation   `json:"delete"`
}

type operation struct {
	Summary     string              `json:"summary"`
	Description string              `json:"description"`
	Responses   map[string]response `json:"responses"`
}

type parameter struct {
	Name        string  `json:"name"`
	In          string  `json:"in"`
	Required    bool    `json:"required"`
	Description string  `json:"description"`
	Schema      *schema `json:"schema"`
}

type header struct {
	Description string  `json:"description"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema"`
}

type response struct {
	Ref         string               `json:"$ref,omitempty"`
	Description string               `json:"description,omitempty"`
	Headers     map[string]header    `json:"headers,omitempty"`
	Content     map[string]mediaType `json:"content,omitempty"`
}

type mediaType struct {
	Schema   *schema            `json:"schema"`
	Examples map[string]example `json:"examples,omitempty"`
}

type example struct {
	Value json.RawMessage `json:"value"`
}

type schema struct {
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        string             `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Const       int                `json:"const,omitempty"`
	MinLength   int                `json:"minLength,omitempty"`
	MaxLength   int                `json:"maxLength,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
}

// enum returns a schema that allows only these strings.
func enum(values ...string) *schema { return &schema{Type: "string", Enum: values} }

// object returns a schema that requires each of these members.
func object(members map[string]*schema) *schema {
	return &schema{Type: "object", Required: slices.Sorted(maps.Keys(members)), Properties: members}
}
