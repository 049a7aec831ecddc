# Twelve small tasks and a stand-in for a model, so that `espalier eval` can be tried with no key.
agents:
  stand-in: {vendor: example, command: sh stand-in.sh}
defaults:
  agent: stand-in
  attempts: 1
  oracle: sh check.sh
tasks:
  12x13: {prompt: Write 12 times 13 to answer.txt.}
  17x23: {prompt: Write 17 times 23 to answer.txt.}
  19x31: {prompt: Write 19 times 31 to answer.txt.}
  24x45: {prompt: Write 24 times 45 to answer.txt.}
  28x37: {prompt: Write 28 times 37 to answer.txt.}
  36x49: {prompt: Write 36 times 49 to answer.txt.}
  47x58: {prompt: Write 47 times 58 to answer.txt.}
  53x67: {prompt: Write 53 times 67 to answer.txt.}
  64x79: {prompt: Write 64 times 79 to answer.txt.}
  76x83: {prompt: Write 76 times 83 to answer.txt.}
  87x94: {prompt: Write 87 times 94 to answer.txt.}
  98x99: {prompt: Write 98 times 99 to answer.txt.}
