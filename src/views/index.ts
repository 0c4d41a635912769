// Plans and problems as lines of text and as Markdown, for the command line and the library alike.
// Nothing here prints or names a flag: a front end gives its own words in a `Layout`. It is imported file by file.

export {};
