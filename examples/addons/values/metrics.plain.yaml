# An encrypted file needs a key, and no key belongs in a repository, so this example starts in the clear.
remoteWrite:
  token: only-an-example-token
