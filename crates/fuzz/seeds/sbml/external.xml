<sbml xmlns='http://www.sbml.org/sbml/level3/version2/core' level='3' version='2'><model id='m'>
<listOfParameters><parameter id='ten' value='10'/></listOfParameters>
<listOfParameters><parameter id='two' value='2'/></listOfParameters>
<listOfParameters><parameter id='clock' value='5'><listOfReplacedElements><replacedElement submodelRef='a' portRef='out' conversionFactor='ten'/></listOfReplacedElements></parameter></listOfParameters>
<listOfParameters><parameter id='k' value='99'><replacedBy submodelRef='b' idRef='k'/></parameter></listOfParameters>
<listOfSubmodels><submodel id='a' modelRef='inner' timeConversionFactor='two' extentConversionFactor='ten'/></listOfSubmodels>
<listOfSubmodels><submodel id='b' modelRef='inner'><listOfDeletions><deletion metaIdRef='override'/></listOfDeletions></submodel></listOfSubmodels></model><listOfExternalModelDefinitions><externalModelDefinition id='inner' source='parts.xml'/></listOfExternalModelDefinitions></sbml>
