// Package compare runs two servers, or two configurations, in isolation, sends both the same requests, and reports
// what differs.
package compare

// Options say what to compare. One of Nginx and With is needed; with both, nginx runs both files.
type Options struct {
	// Nginx is the program that warmline is compared with.
	Nginx string
	// With is the configuration file that ConfFile is compared with.
	With string
	// These are the server's -c, -p and -g.
	ConfFile, Prefix, Globals string
	// Logs are access logs to take requests from; "-" is standard input.
	Logs []string
	// Format is their log_format or its name, or "" to find out.
	Format string
	// Progress, if set, is told now and then what is going on.
	Progress func(text string)
}
