// Package projecttest holds the tests of the project as a whole: that it can be
// installed, what its packages import, and that the code in its manual compiles.
package projecttest
