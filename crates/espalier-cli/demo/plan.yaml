goal: Finish the text tools
agents:
  scripted: {vendor: demo, command: sh agent.sh}
defaults:
  agent: scripted
  smoke: sh -n text.sh
tasks:
  slug:
    prompt: Make slug() turn a title into lowercase words joined by hyphens.
    oracle: sh checks/slug.sh
  words:
    prompt: Make words() count the words of its argument.
    oracle: sh checks/words.sh
    misfire: It counts spaces, not words.
  titles: # a join: no work of its own, so it proves that its needs hold together
    needs: [slug, words]
  median:
    prompt: Make median() print the middle of its arguments.
    oracle: sh checks/median.sh
  summary:
    needs: [median]
    run: . ./text.sh && median 4 12 7 > SUMMARY.txt
    oracle: grep -qx 7 SUMMARY.txt
