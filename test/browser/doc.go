// Package browser drives the console in Chromium. Its tests have the build tag
// "browser". With SEXTON_SCREENSHOTS naming a folder, they save pictures there.
package browser
