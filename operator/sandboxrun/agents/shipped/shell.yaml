description: A shell, with no agent
command: bash --login
# The script is read whole first, so that none of its commands can take the rest for its input.
unattended: [bash, -c, 'script=$(cat) && exec bash --login -c "$script" bash "$@"', bash]
