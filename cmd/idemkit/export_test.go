package main

// Main lets the test binary stand in for the command.
var Main = main
