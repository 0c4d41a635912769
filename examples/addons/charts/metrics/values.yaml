domain: localhost
remoteWrite:
  token: ''
