#compdef netdrift
# netdrift prints each completion, a tab and its description. zsh quotes the one that it inserts.
local line value
local -a values folders
for line in ${(f)"$(command netdrift complete -- "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null)"}; do
    value=${line%%$'\t'*}
    if [[ $value == */ ]]; then
        folders+=("$value")
    else
        # _describe takes the text after the first colon that has no backslash for a description.
        value=${${value//\\/\\\\}//:/\\:}
        line=${line#*$'\t'}
        values+=("$value${line:+:$line}")
    fi
done
local result=1
_describe value values && result=0
compadd -S '' -a folders && result=0
return result
