package engine

import "reflect"

// Kept is state that outlives reloads, such as a pool or a zone.
type Kept interface {
	// Close is called, off the loops, once no configuration uses the object.
	Close()
}

// A keptKey holds the object's type, so that the names that users give to
// upstreams or zones cannot collide with those of another module.
type keptKey struct {
	kind reflect.Type
	name string
}

type keptObject struct {
	value Kept
	users int
}

// Keep returns the T that an earlier configuration kept under the name, or a
// new one. A load may yet fail, and the supervisor loads too: so create must
// start nothing, and changes wait for [Builder.OnStart].
func Keep[T Kept](l Loader, name string, create func() T) T {
	b, key := l.builder(), keptKey{reflect.TypeFor[T](), name}
	object := b.config.kept[key]
	if object == nil {
		object = b.Runtime.useKept(key, nil)
	}
	if object == nil {
		object = b.Runtime.useKept(key, create())
	}
	b.config.kept[key] = object
	return object.value.(T)
}

// AllKept returns the kept objects of a type. Any goroutine may call it.
func AllKept[T Kept](rt *Runtime) (found []T) {
	rt.keptMu.Lock()
	defer rt.keptMu.Unlock()
	for _, object := range rt.kept {
		if value, ok := object.value.(T); ok {
			found = append(found, value)
		}
	}
	return found
}

// useKept counts one more user of an object. Where there is none yet it stores value, unless that is nil.
func (rt *Runtime) useKept(key keptKey, value Kept) *keptObject {
	rt.keptMu.Lock()
	defer rt.keptMu.Unlock()
	object := rt.kept[key]
	if object == nil {
		if value == nil {
			return nil
		}
		object = &keptObject{value: value}
		rt.kept[key] = object
	}
	object.users++
	return object
}

// Discard lets go of what the configuration kept. The runtime does it for those it started.
func (c *Config) Discard() {
	rt := c.runtime
	var unused []Kept
	rt.keptMu.Lock()
	for key, object := range c.kept {
		object.users--
		if object.users == 0 {
			delete(rt.kept, key)
			unused = append(unused, object.value)
		}
	}
	c.kept = nil
	rt.keptMu.Unlock()
	for _, value := range unused {
		value.Close()
	}
}
