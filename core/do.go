package core

// Call names one piece of work for [Do].
type Call struct {
	// Scope and Key are both required. The key has 1 to 255 characters.
	Scope, Key string
	// Input tells this call from another with the same key. It is compared by bytes.
	Input []byte
}

// ID returns the name of the call's record, for [Admin].
func (c Call) ID() ID { return ID{HashScope(c.Scope), callPrefix + c.Key} }
