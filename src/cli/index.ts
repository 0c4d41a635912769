// The command line. A command parses its flags, calls the application layer or a service, and prints what comes back.
//
//   definitions/  each command's flags and help      commands/  what each command calls
//   views/        results as lines of text           terminal/  streams, colours, questions and live lines
//   hints/        the flags, added to problems that the layers below have worded without them
//
// Only this folder touches the process's streams or names a flag. No other folder imports it.

export {};
